// The accuracy that docs/maths.md states for the special functions, against Boost.Math.
#include <boost/math/special_functions/bessel.hpp>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/polygamma.hpp>
#include <boost/math/special_functions/sin_pi.hpp>
#include <numbers>

#include "tests/support/accuracy.h"

namespace kiln::test {
namespace {

namespace policies = boost::math::policies;
constexpr policies::policy<policies::domain_error<policies::ignore_error>,
                           policies::pole_error<policies::ignore_error>,
                           policies::overflow_error<policies::ignore_error>>
    quietly;
constexpr Real pi = std::numbers::pi_v<Real>;
constexpr Real sqrt2 = std::numbers::sqrt2_v<Real>;

bool is_pole(Real x) { return x <= 0 && x == std::floor(x); }

/// The values at the poles are PyTorch's.
Real exact_polygamma(int order, Real x) {
  if (std::isnan(x) || x == -inf) return nan;
  if (order == 0 && is_pole(x)) return x == 0 ? std::copysign(inf, -x) : nan;
  if (is_pole(x)) return order % 2 == 0 ? -inf : inf;
  if (x == inf) return order == 0 ? inf : order % 2 == 0 ? -0.0 : 0.0;
  const auto direct = [&](Real at) { return boost::math::polygamma(order, at, quietly); };
  if (x > -1e9) return direct(x);
  // Boost does not reduce so large an argument. All but one term of the reflection have period 1.
  const Real near = std::fmod(x, 1);
  return direct(near) + (order % 2 == 0 ? 1 : -1) * (direct(1 - x) - direct(1 - near));
}

Real exact_erfinv(Real x) {
  if (x == 0 || !(std::abs(x) < 1)) return x == 0 ? x : std::abs(x) == 1 ? x * inf : nan;
  return boost::math::erf_inv(x);
}

Real exact_ndtri(Real p) {
  if (std::isnan(p) || p <= 0 || p >= 1) return p == 0 ? -inf : p == 1 ? inf : nan;
  return 0 - sqrt2 * boost::math::erfc_inv(2 * p);
}

/// Far out, by Laplace's continued fraction.
Real exact_erfcx(Real x) {
  if (!(x > 5)) return std::exp(x * x) * std::erfc(x);
  Real fraction = x;
  for (int k = 80; k > 0; --k) fraction = x + k / 2.0L / fraction;
  return 1 / std::sqrt(pi) / fraction;
}

/// Hankel's expansion of sqrt(x) exp(-x) I(x), or with a negative `x`, of sqrt(-x) exp(-x) K(-x).
Real hankel(int order, Real x) {
  Real sum = 1;
  for (int k = 12; k > 0; --k)
    sum = 1 + ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x) * sum;
  return sum * (x > 0 ? 1 / std::sqrt(2 * pi) : std::sqrt(pi / 2));
}

Real exact_i(int order, bool scaled, Real x) {
  const Real size = std::abs(x);
  if (std::isnan(x) || (size > 1000 && !scaled)) return (order == 0 ? size : x) * inf;
  const Real value = size > 1000 ? hankel(order, size) / std::sqrt(size)
                                 : boost::math::cyl_bessel_i(order, size, quietly) *
                                       (scaled ? std::exp(-size) : 1);
  return order == 0 ? value : std::copysign(value, x);
}

Real exact_k(int order, bool scaled, Real x) {
  if (!(x > 0)) return x == 0 ? inf : nan;
  if (x > 1000) return scaled ? hankel(order, -x) / std::sqrt(x) : 0;
  return boost::math::cyl_bessel_k(order, x, quietly) * (scaled ? std::exp(x) : 1);
}

Real exact_sinc(Real x) {
  if (x == 0 || !std::isfinite(x)) return x == 0 ? 1 : nan;
  return x == std::floor(x) ? 0 : boost::math::sin_pi(std::fmod(x, 2)) / (pi * x);
}

Real exact_logaddexp(Real a, Real b) {
  if (a == b) return a + std::log(2.0L);
  return (a > b ? a : b) + std::log1p(std::exp(-std::abs(a - b)));
}

Real one(Real) { return 1; }
Real one_if_negative(Real x) { return x < 0 ? 1 : 0; }
/// The two terms of the reflection formula cancel.
Real reflection_of_digamma(Real x) { return x < 0 ? std::log(3 - x) : 1; }
Real one_beyond_one(Real x) { return std::abs(x) > 1 ? 1 : 0; }

#define SPECIAL(name, ...) FUNCTION(name, name(x), __VA_ARGS__)

constexpr std::array functions{
    SPECIAL(lgamma, std::lgamma(x), 6.5, 4.5, one_if_negative),
    SPECIAL(digamma, exact_polygamma(0, x), 8, 16, reflection_of_digamma),
    FUNCTION(polygamma 1, polygamma(1, x), exact_polygamma(1, x), 8, 8),
    FUNCTION(polygamma 2, polygamma(2, x), exact_polygamma(2, x), 12, 12, one_if_negative),
    FUNCTION(polygamma 5, polygamma(5, x), exact_polygamma(5, x), 24, 24),
    SPECIAL(erfinv, exact_erfinv(x), 2.5, 5.5),
    SPECIAL(erfcx, exact_erfcx(x), 4.5, 4.5),
    SPECIAL(ndtr, std::erfc(-x / sqrt2) / 2, 5.5, 5.5),
    SPECIAL(ndtri, exact_ndtri(x), 5.5, 8.5),
    SPECIAL(sinc, exact_sinc(x), 5, 5),
    SPECIAL(bessel_j0, j0l(x), 20, 8, one),
    SPECIAL(bessel_j1, j1l(x), 20, 8, one_beyond_one),
    SPECIAL(bessel_y0, y0l(x), 20, 8, one),
    SPECIAL(bessel_y1, y1l(x), 20, 8, one),
    SPECIAL(bessel_i0, exact_i(0, false, x), 6.5, 6.5),
    SPECIAL(bessel_i1, exact_i(1, false, x), 6.5, 6.5),
    SPECIAL(bessel_i0e, exact_i(0, true, x), 10, 10),
    SPECIAL(bessel_i1e, exact_i(1, true, x), 10, 10),
    SPECIAL(bessel_k0, exact_k(0, false, x), 32, 16),
    SPECIAL(bessel_k1, exact_k(1, false, x), 16, 16),
    SPECIAL(bessel_k0e, exact_k(0, true, x), 32, 16),
    SPECIAL(bessel_k1e, exact_k(1, true, x), 16, 16),
    FUNCTION(logaddexp, logaddexp(x, y), exact_logaddexp(x, y), 3, 3, one),
    FUNCTION(xlogy, xlogy(x, y), x == 0 && !std::isnan(y) ? 0 : x * std::log(y), 3.5, 3.5),
};

DEVICE_TEST("special functions keep their bounds in f32 and f64") {
  check_in_f32_and_f64(functions);
}

COMPILED_TEST("special functions are good to 2^-14 when fast, and to 0.6 ULP in 16 bits") {
  check_approximations(functions);
}

TEST_CASE("special functions have their derivatives") {
  run_on(Device::interpreter(), [] { check_derivatives(functions); });
}

TEST_CASE("polygamma refuses an order that it lacks") {
  const Tensor x = Tensor::zeros({1}, f32);
  for (const int order : {-1, 25}) {
    CHECK_ERROR(apply([&](const auto& v) { return polygamma(order, v[0]); }, {x}, f32),
                "special_test.cpp", "from 0 to 24");
  }
}

}  // namespace
}  // namespace kiln::test
