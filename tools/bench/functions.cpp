// A formula for each function that functions.py times.
#include <kiln/kiln.h>

using namespace kiln;

#define UNARY(name) \
  KILN_ELEMENTWISE(just_##name, Value x) { return name(x); }
#define BINARY(name) \
  KILN_ELEMENTWISE(just_##name, Value x, Value y) { return name(x, y); }

// clang-format off
UNARY(tan) UNARY(asin) UNARY(acos) UNARY(sinh) UNARY(cosh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(log10) UNARY(trunc) UNARY(sign) UNARY(sinc) UNARY(erfinv) UNARY(erfcx) UNARY(ndtr)
UNARY(ndtri) UNARY(lgamma) UNARY(digamma)
UNARY(bessel_j0) UNARY(bessel_j1) UNARY(bessel_y0) UNARY(bessel_y1) UNARY(bessel_i0)
UNARY(bessel_i1) UNARY(bessel_i0e) UNARY(bessel_i1e) UNARY(bessel_k0) UNARY(bessel_k1)
BINARY(atan2) BINARY(hypot) BINARY(copysign) BINARY(nextafter) BINARY(logaddexp) BINARY(xlogy)

KILN_ELEMENTWISE(just_trigamma, Value x) { return polygamma(1, x); }
// clang-format on
KILN_ELEMENTWISE(just_lerp, Value x, Value y, Value weight) { return lerp(x, y, weight); }
