// Elementwise functions that C lacks. docs/maths.md gives each one's accuracy.
//
// They are in `kiln::math`, where a call on a `Value` finds them, and they are templates so that a
// program's own function of the same name is preferred.
#pragma once

#include <kiln/value.h>

namespace kiln {

namespace detail {
Value sign(const Operand& x);
Value lerp(const Operand& start, const Operand& end, const Operand& weight);
Value logaddexp(const Operand& a, const Operand& b);
Value xlogy(const Operand& x, const Operand& y);
Value sinc(const Operand& x);
Value polygamma(int order, const Operand& x);
Value scaled_bessel_i(int order, const Operand& x);
Value bessel_k(int order, bool scaled, const Operand& x);
}  // namespace detail

namespace math {

#define KILN_FUNCTION(name, implementation) \
  template <class = void>                   \
  Value name(const Operand& x) {            \
    return detail::implementation;          \
  }
#define KILN_OPERATION(name, op) KILN_FUNCTION(name, elementwise(Op::op, {x}, x.location))

/// -1, 0 or 1 in the dtype of `x`. As in PyTorch, it is 0 for a NaN.
KILN_FUNCTION(sign, sign(x))
/// sin(pi x) / (pi x), and 1 at 0.
KILN_FUNCTION(sinc, sinc(x))
KILN_OPERATION(erfinv, erfinv)
/// exp(x²) erfc(x), without overflow.
KILN_OPERATION(erfcx, erfcx)
/// The distribution function of the standard normal distribution, and its inverse.
KILN_OPERATION(ndtr, normcdf)
KILN_OPERATION(ndtri, normcdfinv)
/// The derivative of `lgamma`.
KILN_FUNCTION(digamma, polygamma(0, x))

KILN_OPERATION(bessel_j0, j0)
KILN_OPERATION(bessel_j1, j1)
KILN_OPERATION(bessel_y0, y0)
KILN_OPERATION(bessel_y1, y1)
KILN_OPERATION(bessel_i0, cyl_bessel_i0)
KILN_OPERATION(bessel_i1, cyl_bessel_i1)
KILN_FUNCTION(bessel_k0, bessel_k(0, false, x))
KILN_FUNCTION(bessel_k1, bessel_k(1, false, x))
/// The modified Bessel functions without their growth or decay: exp(-|x|) I(x) and exp(x) K(x).
KILN_FUNCTION(bessel_i0e, scaled_bessel_i(0, x))
KILN_FUNCTION(bessel_i1e, scaled_bessel_i(1, x))
KILN_FUNCTION(bessel_k0e, bessel_k(0, true, x))
KILN_FUNCTION(bessel_k1e, bessel_k(1, true, x))

#undef KILN_OPERATION
#undef KILN_FUNCTION

/// The derivative of that order, from 0 to 24, of `digamma`.
template <class = void>
Value polygamma(int order, const Operand& x) {
  return detail::polygamma(order, x);
}

/// `start + weight * (end - start)`, which is exact at both ends.
template <class = void>
Value lerp(const Operand& start, const Operand& end, const Operand& weight) {
  return detail::lerp(start, end, weight);
}

/// `log(exp(a) + exp(b))`, without overflow.
template <class = void>
Value logaddexp(const Operand& a, const Operand& b) {
  return detail::logaddexp(a, b);
}

/// `x * log(y)`, but 0 where `x` is 0 and `y` is not NaN.
template <class = void>
Value xlogy(const Operand& x, const Operand& y) {
  return detail::xlogy(x, y);
}

}  // namespace math
}  // namespace kiln
