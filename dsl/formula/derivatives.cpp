#include "dsl/formula/derivatives.h"

#include <kiln/language.h>
#include <kiln/maths.h>

#include <numbers>

#include "dsl/formula/rows.h"

namespace kiln {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::ln2;
using std::numbers::log2e;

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

Derivative of_extreme(const Node& node, std::span<const Value> x, std::size_t index) {
  const bool larger = node.op == Op::maximum || node.op == Op::fmax;
  const auto beats = [&](const Value& a, const Value& b) { return larger ? a > b : a < b; };
  const auto first_holds = [&] { return larger ? x[0] >= x[1] : x[0] <= x[1]; };
  if (node.op == Op::fmax || node.op == Op::fmin)
    return only_where(first_holds() | (x[1] != x[1]), index == 0);
  // In a `clamp`, a NaN leaves every operand without a gradient.
  if (node.immediate == 1) return only_where(index == 0 ? first_holds() : beats(x[1], x[0]));
  return only_where(beats(x[1 - index], x[index]), false,
                    cast(where(x[0] == x[1], 0.5, 1.0), x[0].dtype()));
}

/// The divisors vary only as often as the result does, so dividing by them costs little.
Derivative of_reduction(const Node& node, const Value& x, const Value& result) {
  const auto reduced = [&](Op op, const Value& terms) {
    return reduce_span(op, terms, node.immediate);
  };
  const auto count = [&] {
    return node.immediate == row_span ? cast(row_length(x), x.dtype())
                                      : full({}, static_cast<double>(node.immediate), x.dtype());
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

}  // namespace

std::optional<Derivative> derivative_of(const Node& node, std::span<const Value> operands,
                                        const Value& result, std::size_t index) {
  const Value& x = operands[0];
  const Value& y = result;
  const bool first = index == 0;
  switch (node.op) {
    case Op::floor:
    case Op::ceil:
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
    default:
      Tracer::current(node.location)
          .fail(node.location, "{} has no derived gradient; give the formula a KILN_BACKWARD",
                info(node.op).spelling);
  }
}

}  // namespace kiln
