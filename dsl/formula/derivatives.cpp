#include "dsl/formula/derivatives.h"

#include <kiln/language.h>
#include <kiln/maths.h>
#include <kiln/special.h>

#include <numbers>

#include "dsl/formula/rows.h"
#include "dsl/ops/real_function.h"
#include "dsl/trace/attributes.h"

namespace kiln {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::ln2;
using std::numbers::log2e;
using std::numbers::sqrt2;

Derivative bounded(const Value& factor) { return {.factor = factor, .is_bounded = true}; }
Derivative only_where(const Value& condition, bool taken = true, const Value& factor = {}) {
  return {.factor = factor, .condition = condition, .taken = taken};
}

/// The usual form, 1 - tanh², cancels as tanh nears 1. The derivative of this form would cancel
/// near 0 instead, so it has a rule of its own.
Value tanh_slope(const Value& given) {
  const Checker check("tanh", Location::current());
  Tracer::Scope& scope = check.tracer().scope();
  const Value x = check.copy(given);
  const std::size_t begin = scope.region.nodes.size();
  const Value small = sigmoid(x * where(x < 0, 2, -2));
  const Value slope = 4 * small * (1 - small);
  const auto backward = [x](std::span<const Value> gradients) {
    return std::vector{gradients[0] * (-2 * tanh(x) * tanh_slope(x))};
  };
  scope.calls.push_back({begin, scope.region.nodes.size(), {x}, {slope}, backward});
  return slope;
}

/// The squares could overflow, so it divides by the radius twice. The origin has no gradient.
Derivative of_angle(const Value& rise, const Value& run, bool by_rise) {
  const Value radius = hypot(rise, run);
  return only_where(radius != 0, true, (by_rise ? run : -rise) / radius / radius);
}

/// The usual form cancels for a large `x`, where the asymptotic series takes over.
Value erfcx_slope(const Value& x, const Value& y) {
  const bool is_double = x.dtype() == f64;
  std::vector<double> series{-2 * inv_sqrtpi};
  while (series.size() < (is_double ? 20 : 10))
    series.push_back(series.back() * -(2.0 * static_cast<double>(series.size()) + 1));
  const Value t = 0.5 / x / x;
  return where(x > (is_double ? 8 : 5), t * polynomial(t, series), 2 * (x * y - inv_sqrtpi));
}

/// `y / x` for a Bessel function `y` of order 1, whose series is x / 2 + sign x³ / 16 + ...
Value over_argument(const Value& y, const Value& x, int sign) {
  return where(abs(x) < 1e-4, 0.5 + sign / 16.0 * x * x, y / x);
}

Derivative of_extreme(const Node& node, std::span<const Value> x, std::size_t index) {
  const bool larger = node.op == Op::maximum || node.op == Op::fmax;
  const auto beats = [&](const Value& a, const Value& b) { return larger ? a > b : a < b; };
  const auto first_holds = [&] { return larger ? x[0] >= x[1] : x[0] <= x[1]; };
  if (node.op == Op::fmax || node.op == Op::fmin)
    return only_where(first_holds() | (x[1] != x[1]), index == 0);
  // In a `clamp`, a NaN leaves every operand without a gradient.
  if (attribute::get<attribute::InClamp>(node))
    return only_where(index == 0 ? first_holds() : beats(x[1], x[0]));
  return only_where(beats(x[1 - index], x[index]), false,
                    cast(where(x[0] == x[1], 0.5, 1.0), x[0].dtype()));
}

/// The divisors vary only as often as the result does, so dividing by them costs little.
Derivative of_reduction(const Node& node, const Value& x, const Value& result) {
  const std::int64_t span = attribute::get<attribute::Span>(node);
  const auto reduced = [&](Op op, const Value& terms) { return reduce_span(op, terms, span); };
  const auto count = [&] {
    return span == row_span ? cast(row_length(x), x.dtype())
                            : full({}, static_cast<double>(span), x.dtype());
  };
  switch (node.op) {
    case Op::row_sum: return {};
    case Op::row_mean: return {.divisor = count()};
    case Op::row_variance: return {x - reduced(Op::row_mean, x), 0.5 * count()};
    case Op::row_logsumexp: {
      const Value highest = detach(reduced(Op::row_max, x));
      const Value terms = exp(x - highest);
      return {terms, where(abs(highest) == HUGE_VAL, 1, reduced(Op::row_sum, terms))};
    }
    default: {
      const Value is_extreme = (x == result) | (x != x);
      return {.divisor = reduced(Op::row_sum, cast(is_extreme, x.dtype())),
              .condition = is_extreme};
    }
  }
}

Derivative of_special_function(const Node& node, const Value& x, const Value& y) {
  switch (node.op) {
    case Op::lgamma: return Derivative{digamma(x)};
    case Op::tgamma: return Derivative{y * digamma(x)};
    case Op::erfinv: return Derivative{0.5 / inv_sqrtpi * exp(y * y)};
    case Op::erfcx: return Derivative{erfcx_slope(x, y)};
    case Op::normcdf: return bounded(inv_sqrtpi / sqrt2 * exp(-0.5 * x * x));
    case Op::normcdfinv: return Derivative{sqrt2 / inv_sqrtpi * exp(0.5 * y * y)};
    case Op::j0: return bounded(-bessel_j1(x));
    case Op::j1: return bounded(bessel_j0(x) - over_argument(y, x, -1));
    case Op::y0: return Derivative{-bessel_y1(x)};
    case Op::y1: return Derivative{where(x == 0, HUGE_VAL, bessel_y0(x) - y / x)};
    case Op::cyl_bessel_i0: return Derivative{bessel_i1(x)};
    case Op::cyl_bessel_i1: return Derivative{bessel_i0(x) - over_argument(y, x, 1)};
    default:
      Tracer::current(node.location)
          .fail(node.location, "{} has no derived gradient; give the formula a KILN_BACKWARD",
                info(node.op).spelling);
  }
}

}  // namespace

std::optional<Derivative> derivative_of(const Node& node, std::span<const Value> operands,
                                        const Value& result, std::size_t index) {
  const Value& x = operands[0];
  const Value& y = result;
  const bool first = index == 0;
  switch (node.op) {
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::round: return std::nullopt;
    case Op::cast:
    case Op::add: return Derivative{};
    case Op::where: return only_where(x, index == 1);
    case Op::subtract: return first ? Derivative{} : bounded(full({}, -1, y.dtype()));
    case Op::negate: return bounded(full({}, -1, y.dtype()));
    case Op::abs: return bounded(cast(where(x > 0, 1, where(x < 0, -1, 0)), x.dtype()));
    case Op::multiply:
    case Op::fma: return index == 2 ? Derivative{} : Derivative{operands[1 - index]};
    case Op::divide:
      return first ? Derivative{.divisor = operands[1]} : Derivative{-y / operands[1]};
    case Op::ieee_remainder:
    case Op::remainder: return first ? Derivative{} : Derivative{round((y - x) / operands[1])};
    case Op::maximum:
    case Op::minimum:
    case Op::fmax:
    case Op::fmin: return of_extreme(node, operands, index);
    case Op::pow: {
      const Value& power = operands[1];
      return first ? only_where(power != 0, true, power * pow(x, power - 1))
                   : only_where((x == 0) & (power >= 0), false, y * log(x));
    }
    case Op::copysign:
      if (!first) return std::nullopt;
      return bounded(cast(where(x == 0, 0, where(y == x, 1, -1)), x.dtype()));
    case Op::sqrt: return Derivative{0.5 / y};
    case Op::rsqrt: return Derivative{-0.5 * y / x};
    case Op::exp: return Derivative{y};
    case Op::exp2: return Derivative{y * ln2};
    case Op::expm1: return Derivative{exp(x)};
    case Op::log: return Derivative{.divisor = x};
    case Op::log2: return Derivative{full({}, log2e, x.dtype()), x};
    case Op::log1p: return Derivative{.divisor = 1 + x};
    case Op::sin: return bounded(cos(x));
    case Op::cos: return bounded(-sin(x));
    case Op::atan: return bounded(1 / (1 + x * x));
    case Op::erf: return bounded(2 * inv_sqrtpi * exp(-x * x));
    case Op::erfc: return bounded(-2 * inv_sqrtpi * exp(-x * x));
    // The usual form, with 1 - y, cancels as `y` nears 1.
    case Op::sigmoid: return bounded(y * sigmoid(-x));
    case Op::tanh: return bounded(tanh_slope(x));
    case Op::tan: return Derivative{1 + y * y};
    case Op::asin: return Derivative{rsqrt((1 - x) * (1 + x))};
    case Op::acos: return Derivative{-rsqrt((1 - x) * (1 + x))};
    case Op::atan2: return of_angle(x, operands[1], first);
    case Op::sinh: return Derivative{cosh(x)};
    case Op::cosh: return Derivative{sinh(x)};
    case Op::asinh: return Derivative{.divisor = hypot(x, 1)};
    case Op::acosh: return Derivative{rsqrt(abs(x + 1)) * rsqrt(x - 1)};
    case Op::atanh: return Derivative{.divisor = (1 - x) * (1 + x)};
    case Op::cbrt: return Derivative{.divisor = 3 * y * y};
    case Op::log10: return Derivative{full({}, std::numbers::log10e, x.dtype()), x};
    case Op::hypot: return bounded(operands[index] / y);
    case Op::inline_ptx: return first ? std::optional(Derivative{}) : std::nullopt;
    case Op::row_sum:
    case Op::row_mean:
    case Op::row_variance:
    case Op::row_max:
    case Op::row_min:
    case Op::row_logsumexp: return of_reduction(node, x, y);
    case Op::bitcast:
      if (x.dtype() == y.dtype()) return Derivative{};
      [[fallthrough]];
    default: return of_special_function(node, x, y);
  }
}

}  // namespace kiln
