// A descriptor's access is traced as a masked one, so every device can run it. A load's pointers
// also pass through a `block` node, which tells a compiler with TMA what they are.
#include <kiln/descriptor.h>
#include <kiln/language.h>

#include "dsl/trace/checker.h"

namespace kiln {
namespace {

std::vector<Value> indices_of(const Checker& check, const std::vector<Operand>& operands,
                              const Shape& block, std::string_view role) {
  if (std::ssize(operands) != block.rank())
    check.fail("the block {} needs {} {}s, not {}", block.to_string(), block.rank(), role,
               operands.size());
  std::vector<Value> indices;
  indices.reserve(operands.size());
  for (const Operand& operand : operands) indices.push_back(check.index(operand, role));
  return indices;
}

struct Elements {
  Value pointers;
  Value inside;
};

Elements elements_of(const Checker& check, Value pointers, std::span<const Value> shape,
                     std::span<const Value> strides, std::span<const Value> offsets,
                     const Shape& block) {
  const Location at = check.location();
  std::vector<Value> masks;
  for (int dim = 0; dim < block.rank(); ++dim) {
    Value index = offsets[dim];
    if (block[dim] != 1) {
      Shape line(std::vector<std::int64_t>(block.rank(), 1));
      line[dim] = block[dim];
      index = reshape(check(Op::add, {index, arange(0, block[dim], at)}), line, at);
    }
    pointers = check(Op::add, {pointers, check(Op::multiply, {index, strides[dim]})});
    const Value inside = check(
        Op::bit_and, {check(Op::greater_equal, {index, 0}), check(Op::less, {index, shape[dim]})});
    masks.push_back(masks.empty() ? inside : check(Op::bit_and, {masks.back(), inside}));
  }
  return {check.broadcast(pointers, block), check.broadcast(masks.back(), block)};
}

}  // namespace

TensorDescriptor::TensorDescriptor(const Value& base, const std::vector<Operand>& shape,
                                   const std::vector<Operand>& strides, const Shape& block_shape,
                                   Location at)
    : base_(base), block_shape_(block_shape) {
  const Checker check("make_tensor_descriptor", at);
  if (const ValueType type = check.pointer(base); type.shape.rank() != 0)
    check.fail("the base must be one pointer, not {}", type.to_string());
  if (block_shape.rank() == 0) check.fail("the block must have at least one dimension");
  check.expect_tile_shape(block_shape);
  shape_ = indices_of(check, shape, block_shape, "extent");
  strides_ = indices_of(check, strides, block_shape, "stride");
}

Value TensorDescriptor::load(const std::vector<Operand>& offsets, Location at) const {
  const Checker check("a descriptor's load", at);
  const std::vector<Value> starts = indices_of(check, offsets, block_shape_, "offset");
  const auto [pointers, inside] = elements_of(check, base_, shape_, strides_, starts, block_shape_);
  std::vector<Value> operands{pointers, base_};
  for (const std::vector<Value>* part : {&shape_, &strides_, &starts})
    operands.insert(operands.end(), part->begin(), part->end());
  return kiln::load(check.tracer().emit(Op::block, operands, check.type_of(pointers), at), inside,
                    0, at);
}

void TensorDescriptor::store(const std::vector<Operand>& offsets, const Operand& value,
                             Location at) const {
  const Checker check("a descriptor's store", at);
  const auto [pointers, inside] =
      elements_of(check, base_, shape_, strides_,
                  indices_of(check, offsets, block_shape_, "offset"), block_shape_);
  kiln::store(pointers, value, inside, at);
}

}  // namespace kiln
