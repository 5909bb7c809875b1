#include "dsl/trace/checker.h"

#include <kiln/language.h>

#include <bit>
#include <optional>

namespace kiln {
namespace {

/// Booleans, integers and floats, in the order in which a weak value lifts a result.
int category(DType dtype) {
  if (dtype.is_float() || dtype.is_encoded()) return 2;
  return dtype.is_integer() ? 1 : 0;
}

}  // namespace

ValueType Checker::type_of(const Operand& operand) const {
  if (operand.is_literal) return {operand.literal.dtype()};
  return tracer_.type_of(operand.value, at_);
}

bool Checker::is_weak(const Operand& operand) const {
  return operand.is_literal || tracer_.is_weak(operand.value);
}

ValueType Checker::number(const Operand& operand) const {
  const ValueType type = type_of(operand);
  if (type.pointer) fail("{} is a pointer, but a number is needed; load it", type.to_string());
  return type;
}

ValueType Checker::pointer(const Operand& operand) const {
  const ValueType type = type_of(operand);
  if (!type.pointer) fail("{} is not a pointer", type.to_string());
  return type;
}

void Checker::expect_boolean(const Operand& operand, std::string_view role) const {
  const ValueType type = type_of(operand);
  if (type.pointer || type.dtype != boolean) {
    fail("the {} must be boolean, but it is {}; compare it with 0", role, type.to_string());
  }
}

void Checker::expect_computable(DType dtype) const {
  if (dtype.is_packed()) fail("{} is for storage only; unpack it", dtype);
  if (dtype.is_fp8() || dtype.is_encoded())
    fail("{} is for storage only; cast it to a wider float", dtype);
}

void Checker::expect_tile_shape(const Shape& shape) const {
  std::int64_t elements = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 1 || extent > max_tile_elements ||
        !std::has_single_bit(static_cast<std::uint64_t>(extent)))
      fail("a tile's extent must be a power of two from 1 to {}, not {}", max_tile_elements,
           extent);
    elements *= extent;
    if (elements > max_tile_elements)
      fail("the shape {} has more than the {} elements that a tile may have", shape.to_string(),
           max_tile_elements);
  }
}

int Checker::axis_of(const ValueType& type, int axis) const {
  const int rank = type.shape.rank();
  if (axis < -rank || axis >= rank) fail("{} has no axis {}", type.to_string(), axis);
  return axis < 0 ? axis + rank : axis;
}

Value Checker::fit(const Operand& operand, std::string_view role, DType dtype,
                   const Shape& shape) const {
  const Shape given = number(operand).shape;
  bool fits = given.rank() == 0 || given.rank() == shape.rank();
  for (int dim = 0; fits && dim < given.rank(); ++dim)
    fits = given[dim] == 1 || given[dim] == shape[dim];
  if (!fits)
    fail("the {} has the shape {}, which does not broadcast to {}", role, given.to_string(),
         shape.to_string());
  return convert(operand, dtype, shape);
}

Value Checker::index(const Operand& operand, std::string_view role) const {
  const ValueType type = number(operand);
  if (!type.dtype.is_integer() || type.shape.rank() != 0)
    fail("the {} must be an integer scalar, not {}", role, type.to_string());
  return copy(convert(operand, i64));
}

Value Checker::fit_mask(const Operand& mask, const Shape& shape) const {
  expect_boolean(mask, "mask");
  return fit(mask, "mask", boolean, shape);
}

Checker::Promoted Checker::promote(std::span<const Operand> operands) const {
  std::optional<DType> strong;
  DType weak = boolean;
  bool unasked = false;
  for (const Operand& operand : operands) {
    const DType dtype = number(operand).dtype;
    if (is_weak(operand)) {
      if (category(dtype) > category(weak) || (dtype == u64 && weak == i64)) weak = dtype;
      unasked = unasked || (!operand.is_literal && tracer_.is_unasked(operand.value));
      continue;
    }
    try {
      strong = kiln::promote(strong.value_or(dtype), dtype);
    } catch (const Error& error) {
      fail("{}", error.what());
    }
  }
  if (!strong) return {weak, !unasked, unasked};
  if (category(weak) > category(*strong))
    return weak.is_float() ? default_float() : Promoted{weak, false};
  return {unasked ? compute_dtype(*strong) : *strong, false};
}

Checker::Promoted Checker::default_float() const {
  const DType dtype = tracer_.options().widens ? tracer_.default_float() : f32;
  return {dtype, false, dtype == f64};
}

Checker::Promoted Checker::promote(std::span<const Operand> operands, TypeRule rule) const {
  const Promoted promoted = promote(operands);
  const DType dtype = promoted.dtype;
  expect_computable(dtype);
  if (rule == TypeRule::bitwise && dtype.is_float())
    fail("it takes integers or booleans, not {}", dtype);
  if (rule == TypeRule::integer && !dtype.is_integer()) fail("it takes integers, not {}", dtype);
  if (rule == TypeRule::real && !dtype.is_float())
    return promoted.weak ? Promoted{f64, true} : default_float();
  return promoted;
}

Value Checker::weakened(const Value& result, const Promoted& promoted) const {
  if (promoted.unasked) tracer_.make_unasked(result);
  if (promoted.weak && promoted.dtype.is_float()) tracer_.make_weak(result);
  return result;
}

Shape Checker::common_shape(std::span<const Operand> operands) const {
  Shape common;
  for (const Operand& operand : operands) {
    const Shape shape = type_of(operand).shape;
    if (shape.rank() == 0) continue;
    if (common.rank() == 0) common = shape;
    Shape merged = common;
    bool compatible = shape.rank() == common.rank();
    for (int dim = 0; compatible && dim < shape.rank(); ++dim) {
      compatible = shape[dim] == common[dim] || shape[dim] == 1 || common[dim] == 1;
      merged[dim] = std::max(shape[dim], common[dim]);
    }
    if (!compatible) {
      fail("the shapes {} and {} do not broadcast{}", common.to_string(), shape.to_string(),
           shape.rank() == common.rank() ? "" : "; give them the same rank with expand_dims");
    }
    if (merged != common) expect_tile_shape(merged);
    common = merged;
  }
  return common;
}

Value Checker::constant(Number literal, DType dtype) const {
  if (literal.dtype().is_integer() && !literal.fits(dtype)) {
    fail("the literal {} does not fit in {}", literal.to_string(), dtype);
  }
  return emit(Op::constant, {}, {dtype},
              attribute::Bits{static_cast<std::int64_t>(literal.encode(dtype))});
}

Value Checker::convert(const Operand& operand, DType dtype) const {
  if (operand.is_literal) return constant(operand.literal, dtype);
  const ValueType type = number(operand);
  if (type.dtype == dtype) return operand.value;
  if (type.dtype.is_encoded() || dtype.is_encoded()) return convert_encoded(operand.value, dtype);

  // Converting the two sides, not the result, checks the literals and keeps tiles of doubles out
  // of the kernel.
  if (Tracer::WeakChoice* choice = tracer_.weak_choice(operand.value)) {
    const auto known = choice->converted.find(dtype.code());
    if (known != choice->converted.end() && tracer_.is_visible(tracer_.value_of(known->second)))
      return tracer_.value_of(known->second);
    const Value converted = emit(Op::where,
                                 {choice->condition, convert(choice->if_true, dtype, type.shape),
                                  convert(choice->if_false, dtype, type.shape)},
                                 {dtype, type.shape});
    choice->converted[dtype.code()] = Tracer::id_of(converted);
    return converted;
  }
  return emit(Op::cast, {operand.value}, {dtype, type.shape});
}

Value Checker::broadcast(const Value& value, const Shape& shape) const {
  ValueType type = type_of(value);
  if (type.shape == shape) return value;
  type.shape = shape;
  return emit(Op::broadcast, {value}, type);
}

}  // namespace kiln
