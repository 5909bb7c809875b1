// Small functions that are written in the language, with PyTorch's values and gradients at edges.
#include <kiln/language.h>
#include <kiln/maths.h>
#include <kiln/special.h>

#include <numbers>

#include "dsl/ops/real_function.h"

namespace kiln {
namespace {

using std::numbers::pi;

/// 1 for an even integer and -1 for an odd one.
Value parity(const Value& integer) {
  return cast(where(floor(integer * 0.5) * 2 == integer, 1, -1), integer.dtype());
}

/// The quotient cancels near 0, where the Taylor series takes over.
Value sinc_slope(const Value& x, const Value& y) {
  std::vector<double> series;
  double coefficient = 1;
  for (int k = 1; k <= (x.dtype() == f64 ? 11 : 6); ++k) {
    coefficient *= -pi * pi / (2 * k * (2 * k + 1));
    series.push_back(2 * k * coefficient);
  }
  const Value nearest = round(x);
  const Value cosine = parity(nearest) * cos(pi * (x - nearest));
  return where(abs(x) < 0.5, x * polynomial(x * x, series), (cosine - y) / x);
}

}  // namespace

Value detail::sign(const Operand& x) {
  const Checker check("sign", x.location);
  const OnUsersLine line(check);
  const Checker::Promoted promoted = check.promote(std::array{x}, TypeRule::arithmetic);
  const Value positive = check.convert(x > 0, promoted.dtype);
  if (!promoted.dtype.is_float() && !promoted.dtype.is_signed_integer()) return positive;
  return check.weakened(where(x < 0, -1, positive), promoted);
}

Value detail::lerp(const Operand& start, const Operand& end, const Operand& weight) {
  const RealFunction f("lerp", {start, end, weight});
  const Value near_start = abs(f[2]) < 0.5;
  const Value result =
      fma(where(near_start, f[2], f[2] - 1), f[1] - f[0], where(near_start, f[0], f[1]));
  return f.finish(result, [a = f[0], b = f[1], w = f[2]](const Value& gradient, const Value&) {
    return std::vector{gradient * (1 - w), gradient * w, gradient * (b - a)};
  });
}

Value detail::logaddexp(const Operand& a, const Operand& b) {
  const RealFunction f("logaddexp", {a, b});
  // Equal infinities have no difference.
  const Value gap = where(f[0] == f[1], 0, abs(f[0] - f[1]));
  return f.finish(maximum(f[0], f[1]) + log1p(exp(-gap)),
                  [a = f[0], b = f[1]](const Value& gradient, const Value&) {
                    return std::vector{gradient * sigmoid(a - b), gradient * sigmoid(b - a)};
                  });
}

Value detail::xlogy(const Operand& x, const Operand& y) {
  const RealFunction f("xlogy", {x, y});
  return f.finish(where((f[0] == 0) & ~isnan(f[1]), 0, f[0] * log(f[1])),
                  [x = f[0], y = f[1]](const Value& gradient, const Value&) {
                    return std::vector{where((x == 0) & (y <= 0), 0, xlogy(gradient, y)),
                                       gradient * x / y};
                  });
}

Value detail::sinc(const Operand& x) {
  const RealFunction f("sinc", {x});
  // Moving the argument to within 1/2 of 0 is exact, so the result stays accurate near its zeros.
  const Value turn = fma(round(f[0] * 0.5), -2, f[0]);
  const Value rest = where(abs(turn) > 0.5, copysign(1, turn) - turn, turn);
  std::vector<double> series{1};
  for (int k = 1; k <= (f.is_double() ? 10 : 6); ++k)
    series.push_back(series.back() * -pi * pi / (2 * k * (2 * k + 1)));
  const Value share = where(f[0] == 0, 1, where(rest == 0, 0, rest / f[0]));
  const Value result = share * polynomial(rest * rest, series);
  return f.finish(result, [x = f[0]](const Value& gradient, const Value& y) {
    return std::vector{gradient * sinc_slope(x, y)};
  });
}

Value detail::fdim(const Operand& a, const Operand& b) {
  const RealFunction f("fdim", {a, b});
  return f.finish(where(f[0] <= f[1], 0, f[0] - f[1]));
}

}  // namespace kiln
