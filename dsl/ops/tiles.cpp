// Operations that make tiles, choose between them and change their type.
#include <kiln/language.h>

#include <array>

#include "dsl/trace/checker.h"

namespace kiln {
namespace {

Value grid_query(Op op, int axis, Location at) {
  const Checker check(info(op).spelling, at);
  if (axis < 0 || axis > 2) check.fail("the axis must be 0, 1 or 2, not {}", axis);
  return check.emit(op, {}, {i64}, attribute::Axis{axis});
}

/// A value of a chosen dtype is never weak, even if that dtype is the one it had.
Value convert_explicitly(const Checker& check, const Operand& operand, DType dtype) {
  const Value converted = check.convert(operand, dtype);
  return check.is_weak(converted) ? check.copy(converted) : converted;
}

Value fill(const Checker& check, const Shape& shape, const Operand& value, DType dtype) {
  check.expect_tile_shape(shape);
  const ValueType type = check.number(value);
  if (type.shape.rank() != 0) check.fail("the value must be a scalar, not {}", type.to_string());
  return check.broadcast(convert_explicitly(check, value, dtype), shape);
}

}  // namespace

Value program_id(int axis, Location at) { return grid_query(Op::program_id, axis, at); }

Value num_programs(int axis, Location at) { return grid_query(Op::num_programs, axis, at); }

Value arange(std::int64_t start, std::int64_t end, Location at) {
  const Checker check("arange", at);
  std::int64_t extent = 0;
  if (__builtin_sub_overflow(end, start, &extent))
    check.fail("the range from {} to {} is too long for a tile", start, end);
  check.expect_tile_shape({extent});
  return check.emit(Op::arange, {}, {i64, {extent}}, attribute::Start{start});
}

Value full(const Shape& shape, const Operand& value, DType dtype, Location at) {
  return fill(Checker("full", at), shape, value, dtype);
}

Value zeros(const Shape& shape, DType dtype, Location at) {
  return fill(Checker("zeros", at), shape, 0, dtype);
}

Value zeros_like(const Value& x, Location at) {
  const Checker check("zeros_like", at);
  const ValueType type = check.number(x);
  return fill(check, type.shape, 0, type.dtype);
}

Value where(const Value& condition, const Operand& a, const Operand& b, Location at) {
  const Checker check("where", at);
  check.expect_boolean(condition, "condition");
  const Shape shape = check.common_shape(std::array<Operand, 3>{condition, a, b});
  const Value mask = check.broadcast(condition, shape);

  const ValueType a_type = check.type_of(a);
  const ValueType b_type = check.type_of(b);
  if (a_type.pointer || b_type.pointer) {
    if (a_type.pointer != b_type.pointer || a_type.dtype != b_type.dtype) {
      check.fail("the choices must both be numbers, or pointers to one dtype, not {} and {}",
                 a_type.to_string(), b_type.to_string());
    }
    return check.emit(Op::where,
                      {mask, check.broadcast(a.value, shape), check.broadcast(b.value, shape)},
                      {a_type.dtype, shape, true});
  }

  const auto [dtype, weak, unasked] = check.promote(std::array{a, b});
  const Value result =
      check.emit(Op::where, {mask, check.convert(a, dtype, shape), check.convert(b, dtype, shape)},
                 {dtype, shape});
  if (weak) check.tracer().make_weak(result, {mask, a, b});
  if (unasked) check.tracer().make_unasked(result);
  return result;
}

Value cast(const Value& x, DType dtype, Location at) {
  const Checker check("cast", at);
  if (check.type_of(x).pointer) check.fail("the value is a pointer; use pointer_cast or load it");
  if (check.tracer().ignores_rounding && dtype.is_float()) dtype = f64;
  return convert_explicitly(check, x, dtype);
}

Value round_to(const Value& x, DType dtype, Location at) {
  const Checker check("round_to", at);
  const DType source_dtype = check.number(x).dtype;
  if (!source_dtype.is_float() || !dtype.is_float())
    check.fail("the value and the dtype must both be floats, but they are {} and {}", source_dtype,
               dtype);
  const Value rounded = check.copy(cast(cast(x, dtype, at), source_dtype, at));
  check.tracer().set_storage(rounded, {dtype, x});
  return rounded;
}

DType storage_dtype(const Value& x, Location at) {
  const Checker check("storage_dtype", at);
  const DType source_dtype = check.type_of(x).dtype;
  const Tracer::Storage* storage = check.tracer().storage(x);
  if (storage != nullptr) return storage->dtype;
  const std::optional<Tracer::Floats>& floats = check.tracer().formula_floats;
  return floats && floats->computed == source_dtype ? floats->stored : source_dtype;
}

Value as_if_stored(const Value& x, DType dtype, Location at) {
  const Checker check("as_if_stored", at);
  if (const DType source_dtype = check.number(x).dtype;
      !source_dtype.is_float() || !dtype.is_float())
    check.fail("the value and the dtype must both be floats, but they are {} and {}", source_dtype,
               dtype);
  const Value copy = check.copy(x);
  check.tracer().set_storage(copy, {dtype});
  return copy;
}

Value bitcast(const Value& x, DType dtype, Location at) {
  const Checker check("bitcast", at);
  const ValueType type = check.number(x);
  if (type.dtype == boolean || dtype == boolean) {
    check.fail("a boolean has no fixed bits, so {} cannot become {}; use cast", type.dtype, dtype);
  }
  if (type.dtype.size() != dtype.size()) {
    check.fail("{} has {} bits, but {} has {}", type.dtype, type.dtype.bits(), dtype, dtype.bits());
  }
  return check.emit(Op::bitcast, {x}, {dtype, type.shape});
}

Value pointer_cast(const Value& pointers, DType dtype, Location at) {
  const Checker check("pointer_cast", at);
  return check.emit(Op::pointer_cast, {pointers}, {dtype, check.pointer(pointers).shape, true});
}

}  // namespace kiln
