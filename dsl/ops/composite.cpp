// Functions that are traced as several operations of the table.
#include <kiln/language.h>
#include <kiln/maths.h>

#include <array>

#include "dsl/trace/checker.h"

namespace kiln {
namespace {

/// The two operands of a composite function in the type that it is computed in, and the
/// operations to compute it with, all placed on the user's line.
class Composite {
 public:
  Composite(std::string_view name, const Operand& left, const Operand& right, Location at)
      : check(name, at), at_(at), promoted_(check.promote(std::array{left, right})) {
    if (dtype() == boolean || dtype().is_fp8() || dtype().is_encoded())
      check.fail("it does not take {}; cast first", dtype());
    shape = check.common_shape(std::array{left, right});
    a = check.convert(left, compute_dtype(dtype()));
    b = check.convert(right, compute_dtype(dtype()));
  }

  DType dtype() const { return promoted_.dtype; }

  Value operator()(Op op, std::initializer_list<Operand> operands) const {
    return detail::elementwise(op, operands, at_);
  }
  Value choose(const Value& condition, const Operand& if_true, const Operand& if_false) const {
    return where(condition, if_true, if_false, at_);
  }

  /// Where C++'s division rounded up rather than down: there is a remainder, of a sign unlike b's.
  Value rounded_up(const Value& remainder) const {
    const Composite& apply = *this;
    const Value signs_differ =
        apply(Op::bit_xor, {apply(Op::less, {remainder, 0}), apply(Op::less, {b, 0})});
    return apply(Op::bit_and, {inexact(remainder), signs_differ});
  }

  /// False for a divisor of 0, so that all divisions agree on that case.
  Value inexact(const Value& remainder) const {
    const Composite& apply = *this;
    return apply(Op::bit_and, {apply(Op::not_equal, {remainder, 0}), apply(Op::not_equal, {b, 0})});
  }

  Value finish(const Value& computed) const {
    return check.weakened(check.convert(computed, dtype(), shape), promoted_);
  }

  const Checker check;
  Shape shape;
  Value a;
  Value b;

 private:
  Location at_;
  Checker::Promoted promoted_;
};

/// By squaring, one step for each bit that the exponent may have.
Value integer_power(const Composite& apply, const Operand& exponent) {
  const DType dtype = apply.dtype();
  const std::uint64_t possible_bits =
      (exponent.is_literal ? exponent.literal : Number(-1)).encode(dtype);
  Value power = apply.check.convert(1, dtype);
  Value square = apply.a;
  for (int bit = 0; bit < 64 && possible_bits >> bit != 0; ++bit) {
    const Value digit = apply(Op::bit_and, {apply(Op::shift_right, {apply.b, bit}), 1});
    power = apply.choose(apply(Op::equal, {digit, 1}), apply(Op::multiply, {power, square}), power);
    square = apply(Op::multiply, {square, square});
  }
  // A negative power of anything but 1 and -1 truncates to 0.
  const Value vanishes = apply(Op::bit_and, {apply(Op::less, {apply.b, 0}),
                                             apply(Op::not_equal, {apply(Op::abs, {apply.a}), 1})});
  return apply.choose(vanishes, 0, power);
}

}  // namespace

Value clamp(const Value& x, const Operand& low, const Operand& high, Location at) {
  Tracer& tracer = Tracer::current(at);
  const std::size_t first = tracer.scope().region.nodes.size();
  const Value raised = detail::elementwise(Op::maximum, {x, low}, at);
  const Value result = detail::elementwise(Op::minimum, {raised, high}, at);
  for (Node& node : std::span(tracer.scope().region.nodes).subspan(first)) {
    if (node.op == Op::maximum || node.op == Op::minimum)
      attribute::set(node, attribute::InClamp{true});
  }
  return result;
}

Value detail::pow(const Operand& base, const Operand& exponent, Location at) {
  if (Checker("pow", at).promote(std::array{base, exponent}).dtype.is_float()) {
    return elementwise(Op::pow, {base, exponent}, at);
  }
  const Composite apply("pow", base, exponent, at);
  return apply.finish(integer_power(apply, exponent));
}

Value detail::floor_mod(const Operand& a, const Operand& b, Location at) {
  const Composite apply("floor_mod", a, b, at);
  const Value remainder = apply(Op::remainder, {apply.a, apply.b});
  const Value result =
      apply.choose(apply.rounded_up(remainder), apply(Op::add, {remainder, apply.b}), remainder);
  if (!apply.dtype().is_float()) return apply.finish(result);
  // A zero takes the sign of b too. Arithmetic gives it that, as a constant would have no gradient.
  const Value if_negative = apply(Op::negate, {apply(Op::subtract, {0.0, result})});
  return apply.finish(
      apply.choose(apply(Op::less, {apply.b, 0}), if_negative, apply(Op::add, {result, 0.0})));
}

Value detail::floor_div(const Operand& a, const Operand& b, Location at) {
  const Composite apply("floor_div", a, b, at);
  const FastMath exact(false, at);
  const Value quotient = apply(Op::divide, {apply.a, apply.b});
  const Value remainder = apply(Op::remainder, {apply.a, apply.b});
  const Value rounded_up = apply.rounded_up(remainder);
  if (!apply.dtype().is_float()) return apply.finish(apply(Op::subtract, {quotient, rounded_up}));

  // floor(a / b) is one too large where the division rounds up to an integer, as in 1 // 0.1. The
  // remainder is exact, so this quotient is next to the right integer.
  const Value multiple = apply(Op::subtract, {apply.a, remainder});
  const Value truncated = apply(Op::round, {apply(Op::divide, {multiple, apply.b})});
  const Value result = apply(Op::subtract, {truncated, rounded_up});
  const Value signed_result =
      apply.choose(apply(Op::equal, {result, 0}), apply(Op::multiply, {quotient, 0}), result);
  return apply.finish(apply.choose(apply(Op::equal, {apply.b, 0}), quotient, signed_result));
}

Value detail::cdiv(const Operand& a, const Operand& b, Location at) {
  const Composite apply("cdiv", a, b, at);
  if (!apply.dtype().is_integer()) apply.check.fail("it takes integers, not {}", apply.dtype());
  const Value remainder = apply(Op::remainder, {apply.a, apply.b});
  const Value rounded_down =
      apply(Op::bit_xor, {apply.inexact(remainder), apply.rounded_up(remainder)});
  return apply.finish(apply(Op::add, {apply(Op::divide, {apply.a, apply.b}), rounded_down}));
}

}  // namespace kiln
