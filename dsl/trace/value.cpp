#include <kiln/value.h>

#include "dsl/trace/checker.h"

namespace kiln {
namespace {

ValueType type_of(const Value& value, Location at) {
  return Tracer::current(at).type_of(value, at);
}

[[noreturn]] void refuse_as(const Value& value, std::string_view wanted, Location at) {
  Tracer::current(at).fail(at, "{}, but this value is {}", wanted, type_of(value, at).to_string());
}

}  // namespace

DType Value::dtype(Location at) const { return type_of(*this, at).dtype; }
Shape Value::shape(Location at) const { return type_of(*this, at).shape; }
bool Value::is_pointer(Location at) const { return type_of(*this, at).pointer; }

Ptr::Ptr(const Value& value, Location at) : Value(value) {
  if (present() && !is_pointer(at))
    refuse_as(value, "a Ptr must be a pointer or a tile of pointers", at);
}

Index::Index(const Value& value, Location at) : Value(value) {
  const ValueType type = type_of(value, at);
  if (type.pointer || type.shape.rank() != 0 || type.dtype != i64) {
    refuse_as(value, "an Index must be an i64 scalar", at);
  }
}

math::Real::Real(const Value& value, Location at) : Value(value) {
  const Checker check("Real", at);
  if (!check.number(value).dtype.is_float())
    Value::operator=(check.convert(value, check.tracer().default_float()));
}

Scalar::Scalar(const Value& value, Location at) : Value(value) {
  const ValueType type = type_of(value, at);
  // A formula that takes its scalars from tensors has them as weak tiles.
  const bool is_scalar = type.shape.rank() == 0 || Tracer::current(at).is_weak(value);
  if (type.pointer || !is_scalar || !type.dtype.is_float()) {
    refuse_as(value, "a Scalar must be a float scalar", at);
  }
}

}  // namespace kiln
