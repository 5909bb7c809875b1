#include "dsl/formula/derivatives.h"

#include <kiln/language.h>
#include <kiln/maths.h>

#include <numbers>

#include "dsl/trace/tracer.h"

namespace kiln {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::ln2;
using std::numbers::log2e;

/// Of a function of one operand `x`, whose result is `y`.
std::optional<Value> slope(Op op, const Value& x, const Value& y) {
  switch (op) {
    case Op::negate: return full({}, -1, x.dtype());
    case Op::abs: return cast(where(x > 0, 1, where(x < 0, -1, 0)), x.dtype());
    case Op::sqrt: return 0.5 / y;
    case Op::rsqrt: return -0.5 * y / x;
    case Op::exp: return y;
    case Op::exp2: return y * ln2;
    case Op::expm1: return exp(x);
    case Op::log: return 1 / x;
    case Op::log2: return log2e / x;
    case Op::log1p: return 1 / (1 + x);
    case Op::sin: return cos(x);
    case Op::cos: return -sin(x);
    case Op::atan: return 1 / (1 + x * x);
    case Op::erf: return 2 * inv_sqrtpi * exp(-x * x);
    case Op::erfc: return -2 * inv_sqrtpi * exp(-x * x);
    // The usual forms, with 1 - y, cancel as `y` nears 1.
    case Op::sigmoid: return y * sigmoid(-x);
    case Op::tanh: {
      const Value small = sigmoid(x * where(x < 0, 2, -2));
      return 4 * small * (1 - small);
    }
    default: return std::nullopt;
  }
}

Derivative of_extreme(const Node& node, std::span<const Value> x, std::size_t index) {
  const bool larger = node.op == Op::maximum || node.op == Op::fmax;
  const auto beats = [&](const Value& a, const Value& b) { return larger ? a > b : a < b; };
  const auto first_holds = [&] { return larger ? x[0] >= x[1] : x[0] <= x[1]; };
  if (node.op == Op::fmax || node.op == Op::fmin)
    return {{}, first_holds() | (x[1] != x[1]), index == 0};
  // In a `clamp`, a NaN leaves every operand without a gradient.
  if (node.immediate == 1) return {{}, index == 0 ? first_holds() : beats(x[1], x[0])};
  return {cast(where(x[0] == x[1], 0.5, 1.0), x[0].dtype()), beats(x[1 - index], x[index]), false};
}

}  // namespace

std::optional<Derivative> derivative_of(const Node& node, std::span<const Value> operands,
                                        const Value& result, std::size_t index) {
  std::optional<FastMath> as_the_node;
  if (node.op == Op::divide || info(node.op).rule == TypeRule::real) {
    as_the_node.emplace(node.fast);
    if (!node.fast && !node.exact) Tracer::current(node.location).fast_math.reset();
  }
  const std::span<const Value> x = operands;
  const bool first = index == 0;
  switch (node.op) {
    case Op::cast:
    case Op::add: return Derivative{};
    case Op::where: return Derivative{{}, x[0], index == 1};
    case Op::subtract: return first ? Derivative{} : Derivative{full({}, -1, result.dtype())};
    case Op::multiply:
    case Op::fma: return index == 2 ? Derivative{} : Derivative{x[1 - index]};
    case Op::divide: return Derivative{(first ? Operand(1) : -result) / x[1]};
    case Op::remainder: return first ? Derivative{} : Derivative{round((result - x[0]) / x[1])};
    case Op::maximum:
    case Op::minimum:
    case Op::fmax:
    case Op::fmin: return of_extreme(node, x, index);
    case Op::pow:
      if (first) return Derivative{x[1] * pow(x[0], x[1] - 1), x[1] != 0};
      return Derivative{result * log(x[0]), (x[0] == 0) & (x[1] >= 0), false};
    case Op::inline_ptx: return first ? std::optional(Derivative{}) : std::nullopt;
    case Op::loop:
    case Op::while_loop:
    case Op::branch:
    case Op::broadcast:
      Tracer::current(node.location)
          .fail(node.location, "{} has no derived gradient; give the formula a KILN_BACKWARD",
                info(node.op).spelling);
    default: {
      const std::optional<Value> factor = slope(node.op, x[0], result);
      return factor ? std::optional(Derivative{*factor}) : std::nullopt;
    }
  }
}

}  // namespace kiln
