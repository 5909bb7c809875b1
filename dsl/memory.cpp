// Loads and stores.
#include <kiln/language.h>

#include <array>
#include <vector>

#include "dsl/checker.h"

namespace kiln {
namespace {

void trace_store(const Value& pointers, const Operand& value, const Operand* mask, Location at) {
  const Checker check("store", at);
  const ValueType type = check.pointer(pointers);
  // The pointers never broadcast: several lanes would write to one address.
  const auto fit = [&](const Operand& operand, std::string_view role, DType dtype) {
    if (check.common_shape(std::array<Operand, 2>{pointers, operand}) != type.shape) {
      check.fail("the {} has the shape {}, but the pointers only {}", role,
                 check.type_of(operand).shape.to_string(), type.shape.to_string());
    }
    return check.convert(operand, dtype, type.shape);
  };

  std::vector<Value> operands{pointers, fit(value, "value", type.dtype)};
  if (mask != nullptr) {
    check.expect_boolean(*mask, "mask");
    operands.push_back(fit(*mask, "mask", boolean));
  }
  check.tracer().emit_effect(Op::store, operands, at);
}

}  // namespace

Value load(const Value& pointers, Location at) {
  const Checker check("load", at);
  const ValueType type = check.pointer(pointers);
  return check.emit(Op::load, {pointers}, {type.dtype, type.shape});
}

Value load(const Value& pointers, const Operand& mask, const Operand& other, Location at) {
  const Checker check("load", at);
  const DType dtype = check.pointer(pointers).dtype;
  check.expect_boolean(mask, "mask");
  const Shape shape = check.common_shape(std::array<Operand, 3>{pointers, mask, other});
  return check.emit(Op::load,
                    {check.broadcast(pointers, shape), check.convert(mask, boolean, shape),
                     check.convert(other, dtype, shape)},
                    {dtype, shape});
}

void store(const Value& pointers, const Operand& value, Location at) {
  trace_store(pointers, value, nullptr, at);
}

void store(const Value& pointers, const Operand& value, const Operand& mask, Location at) {
  trace_store(pointers, value, &mask, at);
}

}  // namespace kiln
