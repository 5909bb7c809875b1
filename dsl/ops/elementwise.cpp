// Traces the operations of the table whose types follow from a `TypeRule`.
#include <kiln/value.h>

#include <optional>
#include <vector>

#include "dsl/trace/checker.h"

namespace kiln {
namespace {

Value move_pointer(const Checker& check, Op op, std::span<const Operand> operands) {
  const bool swapped = op == Op::add && !check.type_of(operands[0]).pointer;
  const Operand& pointer = operands[swapped ? 1 : 0];
  const Operand& offset = operands[swapped ? 0 : 1];
  ValueType type = check.type_of(pointer);
  const ValueType offset_type = check.type_of(offset);
  if (!type.pointer || offset_type.pointer || !offset_type.dtype.is_integer()) {
    check.fail("pointer arithmetic takes a pointer and an integer, but the operands are {} and {}",
               check.type_of(operands[0]).to_string(), check.type_of(operands[1]).to_string());
  }
  type.shape = check.common_shape(operands);
  Value elements = check.convert(offset, i64);
  if (op == Op::subtract) elements = check.emit(Op::negate, {elements}, {i64, offset_type.shape});
  return check.emit(
      Op::add_pointer,
      {check.broadcast(pointer.value, type.shape), check.broadcast(elements, type.shape)}, type);
}

Value shift(const Checker& check, Op op, std::span<const Operand> operands) {
  const DType left = check.number(operands[0]).dtype;
  const ValueType right = check.number(operands[1]);
  if (!left.is_integer() || !(right.dtype.is_integer() || right.dtype == boolean)) {
    check.fail("a shift takes integers, not {} and {}", left, right.dtype);
  }
  const DType dtype = check.is_weak(operands[0]) ? check.promote(operands).dtype : left;

  // Every count outside 0 to width - 1 means the same, and must not wrap into that range when it
  // is converted to the left type.
  Operand count = operands[1];
  if (count.is_literal) {
    count.literal = std::min<std::uint64_t>(count.literal.encode(u64), dtype.bits());
  } else if (right.dtype.size() > dtype.size()) {
    count.value = check.emit(
        Op::minimum, {check.convert(count, u64), check.convert(dtype.bits(), u64, right.shape)},
        {u64, right.shape});
  }
  const Shape shape = check.common_shape(operands);
  return check.emit(op,
                    {check.convert(operands[0], dtype, shape), check.convert(count, dtype, shape)},
                    {dtype, shape});
}

/// As in PyTorch, arithmetic on booleans is defined where "non-zero" of the result is useful.
Op on_booleans(const Checker& check, Op op) {
  switch (op) {
    case Op::add:
    case Op::maximum:
    case Op::fmax: return Op::bit_or;
    case Op::multiply:
    case Op::minimum:
    case Op::fmin: return Op::bit_and;
    default: check.fail("it does not take booleans; cast them to an integer type");
  }
}

}  // namespace

Value detail::elementwise(Op op, std::initializer_list<Operand> operands, Location at) {
  const Checker check(info(op).spelling, at);
  const TypeRule rule = info(op).rule;
  const auto is_pointer = [&](const Operand& operand) { return check.type_of(operand).pointer; };
  if ((op == Op::add || op == Op::subtract) && std::ranges::any_of(operands, is_pointer)) {
    return move_pointer(check, op, operands);
  }
  if (rule == TypeRule::shift) return shift(check, op, operands);

  const Checker::Promoted promoted = check.promote(operands, rule);
  const DType dtype = promoted.dtype;
  const Shape shape = check.common_shape(operands);
  if (!dtype.is_float() &&
      (rule == TypeRule::rounding || (op == Op::abs && !dtype.is_signed_integer()))) {
    return operands.begin()->value;
  }
  if (dtype == boolean && rule == TypeRule::arithmetic) op = on_booleans(check, op);

  const DType computed = compute_dtype(dtype);
  std::vector<Value> inputs;
  for (const Operand& operand : operands) inputs.push_back(check.convert(operand, computed, shape));
  if (rule == TypeRule::comparison) return check.tracer().emit(op, inputs, {boolean, shape}, at);

  const Value result = check.convert(check.tracer().emit(op, inputs, {computed, shape}, at), dtype);
  return check.weakened(result, promoted);
}

}  // namespace kiln
