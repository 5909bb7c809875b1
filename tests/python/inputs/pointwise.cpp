// PyTorch's pointwise operators as formulas. test_pointwise.py compares each with the original.
#include <kiln/kiln.h>

#include <cmath>
#include <numbers>

using namespace kiln;
using std::numbers::pi;

#define UNARY(name, expression) \
  KILN_ELEMENTWISE(as_##name, Value x) { return expression; }
#define BINARY(name, expression) \
  KILN_ELEMENTWISE(as_##name, Value x, Value y) { return expression; }
#define SAME_UNARY(name) UNARY(name, name(x))
#define SAME_BINARY(name) BINARY(name, name(x, y))

// clang-format off
SAME_UNARY(abs) SAME_UNARY(acos) SAME_UNARY(acosh) SAME_UNARY(asin) SAME_UNARY(asinh)
SAME_UNARY(atan) SAME_UNARY(atanh) SAME_UNARY(ceil) SAME_UNARY(cos) SAME_UNARY(cosh)
SAME_UNARY(digamma) SAME_UNARY(erf) SAME_UNARY(erfc) SAME_UNARY(erfcx) SAME_UNARY(erfinv)
SAME_UNARY(exp) SAME_UNARY(exp2) SAME_UNARY(expm1) SAME_UNARY(floor) SAME_UNARY(isfinite)
SAME_UNARY(isinf) SAME_UNARY(isnan) SAME_UNARY(lgamma) SAME_UNARY(log) SAME_UNARY(log10)
SAME_UNARY(log1p) SAME_UNARY(log2) SAME_UNARY(ndtr) SAME_UNARY(ndtri) SAME_UNARY(rsqrt)
SAME_UNARY(sigmoid) SAME_UNARY(sign) SAME_UNARY(signbit) SAME_UNARY(sin) SAME_UNARY(sinc)
SAME_UNARY(sinh) SAME_UNARY(sqrt) SAME_UNARY(tan) SAME_UNARY(tanh) SAME_UNARY(trunc)
SAME_UNARY(bessel_i0) SAME_UNARY(bessel_i0e) SAME_UNARY(bessel_i1) SAME_UNARY(bessel_i1e)
SAME_UNARY(bessel_j0) SAME_UNARY(bessel_j1) SAME_UNARY(bessel_y0) SAME_UNARY(bessel_y1)
SAME_UNARY(bessel_k0) SAME_UNARY(bessel_k0e) SAME_UNARY(bessel_k1) SAME_UNARY(bessel_k1e)

SAME_BINARY(atan2) SAME_BINARY(copysign) SAME_BINARY(fmax) SAME_BINARY(fmin) SAME_BINARY(fmod)
SAME_BINARY(hypot) SAME_BINARY(logaddexp) SAME_BINARY(maximum) SAME_BINARY(minimum)
SAME_BINARY(nextafter) SAME_BINARY(pow) SAME_BINARY(xlogy)

UNARY(angle, where(isnan(x), x, where(x < 0, pi, 0)))
UNARY(bitwise_not, ~x)
UNARY(deg2rad, x * (pi / 180))
UNARY(frac, x - trunc(x))
UNARY(isneginf, x == -HUGE_VAL)
UNARY(isposinf, x == HUGE_VAL)
UNARY(isreal, (x == 0) | true)
UNARY(logical_not, x == 0)
UNARY(log_ndtr, where(x < -1, log(erfcx(-x * std::sqrt(0.5)) / 2) - x * x / 2, log1p(-ndtr(-x))))
UNARY(neg, -x)
UNARY(positive, x)
UNARY(rad2deg, x * (180 / pi))
UNARY(reciprocal, 1 / x)
UNARY(spherical_bessel_j0, where(isinf(x), 0, where(x == 0, 1, sin(x) / x)))
UNARY(square, x * x)

BINARY(bitwise_and, x & y)
BINARY(bitwise_left_shift, x << y)
BINARY(bitwise_or, x | y)
BINARY(bitwise_right_shift, x >> y)
BINARY(bitwise_xor, x ^ y)
BINARY(clamp_max, where((x <= y) | isnan(x), x, y))
BINARY(clamp_min, where((x >= y) | isnan(x), x, y))
BINARY(eq, x == y)
BINARY(float_power, pow(cast(x, f64), cast(y, f64)))
BINARY(floor_divide, floor_div(x, y))
BINARY(ge, x >= y)
BINARY(gt, x > y)
BINARY(heaviside, where(x == 0, y, where(x > 0, 1, 0)))
BINARY(ldexp, x * exp2(y))
BINARY(le, x <= y)
BINARY(logical_and, (x != 0) & (y != 0))
BINARY(logical_or, (x != 0) | (y != 0))
BINARY(logical_xor, (x != 0) ^ (y != 0))
BINARY(lt, x < y)
BINARY(mul, x * y)
BINARY(ne, x != y)
BINARY(true_divide, x / y)

KILN_ELEMENTWISE(as_add, Value x, Value y, Scalar alpha) { return x + alpha * y; }
// clang-format on
KILN_DEFAULTS(as_add, 1.0);
KILN_ELEMENTWISE(as_sub, Value x, Value y, Scalar alpha) { return x - alpha * y; }
KILN_DEFAULTS(as_sub, 1.0);

enum class Rounding : std::uint8_t { none, trunc, floor };
KILN_ELEMENTWISE(as_div, Value x, Value y, Rounding rounding_mode) {
  if (rounding_mode == Rounding::floor) return detach(floor_div(x, y));
  return rounding_mode == Rounding::trunc ? trunc(x / y) : x / y;
}
KILN_DEFAULTS(as_div, Rounding::none);

KILN_ELEMENTWISE_N(2, as_frexp, Value x) {
  const auto [mantissa, exponent] = frexp(x);
  return {mantissa, exponent};
}

KILN_ELEMENTWISE(as_cast, Value x, DType dtype) {
  return dtype.is_float() ? round_to(x, dtype) : cast(x, dtype);
}

// Unlike `maximum` and `floor_mod`, these of PyTorch's keep the sign of a zero.
KILN_ELEMENTWISE(as_hardtanh, Value x, Scalar min_val, Scalar max_val) {
  const Value held = detach(where(x < min_val, min_val, where(x > max_val, max_val, x)));
  return where((x <= min_val) | (x >= max_val), held, x);
}
KILN_DEFAULTS(as_hardtanh, -1.0, 1.0);
UNARY(relu, where(x <= 0, detach(where(x < 0, 0, x)), x))
UNARY(relu6, as_hardtanh(x, 0, 6))
KILN_ELEMENTWISE(as_remainder, Value x, Value y) {
  const Value rest = fmod(x, y);
  return where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest);
}

UNARY(entr, where(x < 0, -HUGE_VAL, where(x == 0, 0, -x* log(x))))
KILN_BACKWARD(as_entr, Value grad, Value x) { return -grad * (1 + log(x)); }

BINARY(xlog1py, where((x == 0) & ~isnan(y), 0, x* log1p(y)))
KILN_BACKWARD(as_xlog1py, Value grad, Value x, Value y) {
  return {where((x == 0) & (y <= -1), 0, grad * log1p(y)), grad * x / (1 + y)};
}

KILN_ELEMENTWISE(as_logit, Value x, Scalar eps) {
  const Value p = clamp(x, eps, 1 - eps);
  return log(p / (1 - p));
}
KILN_DEFAULTS(as_logit, -HUGE_VAL);
KILN_BACKWARD(as_logit, Value grad, Value x, Scalar eps) {
  return where((x < eps) | (x > 1 - eps), 0, grad / (x * (1 - x)));
}

KILN_ELEMENTWISE(as_fill, Value x, Scalar value) { return cast(value, x.dtype()); }

KILN_ELEMENTWISE(as_isclose, Value x, Value y, Scalar rtol, Scalar atol, bool equal_nan) {
  const Value gap = abs(x - y);
  return (x == y) | (isnan(x) & isnan(y) & equal_nan) |
         (isfinite(gap) & (gap <= atol + rtol * abs(y)));
}
KILN_DEFAULTS(as_isclose, 1e-5, 1e-8, false);

KILN_ELEMENTWISE(as_nan_to_num, Value x) {
  const double largest = x.dtype() == f64 ? 0x1.fffffffffffffp1023 : 0x1.fffffep127;
  return where(isnan(x), 0, clamp(x, -largest, largest));
}

KILN_ELEMENTWISE(as_round, Value x, int decimals) {
  const double power = std::pow(10, std::abs(decimals));
  return decimals < 0 ? round(x / power) * power : round(x * power) / power;
}
KILN_DEFAULTS(as_round, 0);

KILN_ELEMENTWISE(as_polygamma, Value x, int order) { return polygamma(order, x); }

KILN_ELEMENTWISE(as_mvlgamma, Value x, int p) {
  Value sum = lgamma(x);
  for (int i = 1; i < p; ++i) sum += lgamma(x - i / 2.0);
  return sum + p * (p - 1) / 4.0 * std::log(pi);
}

/// Euclid's algorithm takes at most 92 steps for 64 bits.
KILN_ELEMENTWISE(as_gcd, Value x, Value y) {
  Var a = abs(x);
  Var b = abs(y);
  for ([[maybe_unused]] const Value step : range(0, 92)) {
    const Value rest = where(b == 0, 0, a % b);
    a = where(b == 0, a, b);
    b = rest;
  }
  return Value(a);
}

BINARY(lcm, where(x == 0, 0, abs(x / as_gcd(x, y) * y)))
