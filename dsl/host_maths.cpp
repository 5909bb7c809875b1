// What libm lacks is computed plainly in `long double`, so that it is right to the last bit or two.
#include "dsl/host_maths.h"

#include <kiln/error.h>

#include <cmath>
#include <numbers>

#include "dsl/format.h"

namespace kiln {
namespace {

using Real = long double;

constexpr Real inv_sqrtpi = std::numbers::inv_sqrtpi_v<Real>;
constexpr Real sqrt2 = std::numbers::sqrt2_v<Real>;
/// Newton's method has converged by then, from both of the starting points below.
constexpr int newton_steps = 7;

/// For |x| up to 1/2.
Real inverse_erf(Real x) {
  if (x == 0) return x;
  Real y = x;
  for (int step = 0; step < newton_steps; ++step)
    y -= (std::erf(y) - x) * std::exp(y * y) / (2 * inv_sqrtpi);
  return y;
}

/// For a tail of up to 1/2. It solves for the logarithm, which is nearly a parabola.
Real inverse_erfc(Real tail) {
  Real y = std::sqrt(-std::log(tail));
  for (int step = 0; step < newton_steps && std::isfinite(y); ++step) {
    const Real reached = std::erfc(y);
    y += std::log(reached / tail) * reached * std::exp(y * y) / (2 * inv_sqrtpi);
  }
  return y;
}

Real erfinv(Real x) {
  return std::abs(x) <= 0.5 ? inverse_erf(x) : std::copysign(inverse_erfc(1 - std::abs(x)), x);
}

Real normcdfinv(Real p) { return sqrt2 * (p < 0.25 ? -inverse_erfc(2 * p) : erfinv(2 * p - 1)); }

Real erfcx(Real x) {
  if (x > 50) {
    Real series = 1;
    for (int k = 8; k > 0; --k) series = 1 - (2 * k - 1) / (2 * x * x) * series;
    return inv_sqrtpi / x * series;
  }
  if (x < -50) return HUGE_VALL;
  // The square of the high part is exact.
  const Real high = static_cast<float>(x);
  return std::exp(high * high) * std::exp((x - high) * (x + high)) * std::erfc(x);
}

/// By the power series, whose terms all have one sign.
Real bessel_i(int order, Real x) {
  if (std::abs(x) > 800) return order == 0 ? HUGE_VALL : x * HUGE_VALL;
  Real term = order == 0 && !std::isnan(x) ? 1 : x / 2;
  Real sum = term;
  for (int k = 1; std::abs(term) > 0x1p-66L * std::abs(sum); ++k) {
    term *= x / (2 * k) * x / (2 * (k + order));
    sum += term;
  }
  return sum;
}

/// `lgamma` itself writes a global variable.
Real log_gamma(Real x) {
  int sign = 0;
  return lgammal_r(x, &sign);
}

}  // namespace

HostFunction host_function(Op op) {
#define KILN_CASE_OF(name, expression) \
  case Op::name: return [](double x) { return static_cast<double>(expression); }
#define KILN_LIBM_CASE(name) KILN_CASE_OF(name, ::name(x))
  switch (op) {
    KILN_LIBM_CASE(exp);
    KILN_LIBM_CASE(exp2);
    KILN_LIBM_CASE(expm1);
    KILN_LIBM_CASE(log);
    KILN_LIBM_CASE(log2);
    KILN_LIBM_CASE(log10);
    KILN_LIBM_CASE(log1p);
    KILN_LIBM_CASE(cbrt);
    KILN_LIBM_CASE(sin);
    KILN_LIBM_CASE(cos);
    KILN_LIBM_CASE(tan);
    KILN_LIBM_CASE(asin);
    KILN_LIBM_CASE(acos);
    KILN_LIBM_CASE(atan);
    KILN_LIBM_CASE(sinh);
    KILN_LIBM_CASE(cosh);
    KILN_LIBM_CASE(tanh);
    KILN_LIBM_CASE(asinh);
    KILN_LIBM_CASE(acosh);
    KILN_LIBM_CASE(atanh);
    KILN_LIBM_CASE(erf);
    KILN_LIBM_CASE(erfc);
    KILN_LIBM_CASE(j0);
    KILN_LIBM_CASE(j1);
    KILN_LIBM_CASE(y0);
    KILN_LIBM_CASE(y1);
    KILN_CASE_OF(lgamma, log_gamma(x));
    KILN_CASE_OF(tgamma, std::tgamma(Real{x}));
    KILN_CASE_OF(erfinv, erfinv(x));
    KILN_CASE_OF(erfcx, erfcx(x));
    KILN_CASE_OF(normcdf, std::erfc(-x / sqrt2) / 2);
    KILN_CASE_OF(normcdfinv, normcdfinv(x));
    KILN_CASE_OF(cyl_bessel_i0, bessel_i(0, x));
    KILN_CASE_OF(cyl_bessel_i1, bessel_i(1, x));
    default: fail<InternalError>("the host has no function for {}", info(op).name);
  }
#undef KILN_LIBM_CASE
#undef KILN_CASE_OF
}

}  // namespace kiln
