#include "dsl/ops/shapes.h"

#include <kiln/language.h>

#include <numeric>

namespace kiln {
namespace {

Value reshaped(const Checker& check, const Value& x, const Shape& shape) {
  ValueType type = check.type_of(x);
  if (type.shape == shape) return x;
  const bool is_scalar = std::exchange(type.shape, shape).rank() == 0;
  return check.emit(is_scalar ? Op::broadcast : Op::reshape, {x}, type);
}

Value permuted(const Checker& check, const Value& x, const Shape& dims) {
  const ValueType source = check.type_of(x);
  ValueType type = source;
  std::int64_t packed = 0;
  unsigned seen = 0;
  for (int dim = 0; dim < dims.rank() && dims.rank() == type.shape.rank(); ++dim) {
    const int from =
        check.axis_of(source, static_cast<int>(std::clamp<std::int64_t>(dims[dim], -99, 99)));
    type.shape[dim] = source.shape[from];
    packed |= std::int64_t{from} << (4 * dim);
    seen |= 1U << from;
  }
  if (std::popcount(seen) != type.shape.rank() || dims.rank() != type.shape.rank())
    check.fail("{} does not name each dimension of {} once", dims.to_string(), source.to_string());
  return dims.rank() < 2 ? x : check.emit(Op::permute, {x}, type, attribute::Permutation{packed});
}

/// Stacks two values of one shape along a new dimension.
Value stack(const Checker& check, const Value& a, const Value& b, int axis) {
  const Shape operand_shape = check.common_shape(std::array<Operand, 2>{a, b});
  const Shape shape = splice(check, operand_shape, axis, 0, {2});
  const auto raised = [&](const Value& x) {
    return reshaped(check, check.broadcast(x, operand_shape),
                    splice(check, operand_shape, axis, 0, {1}));
  };
  const Value is_first = check(Op::equal, {indices_along(check, shape, axis), 0});
  const Value first = raised(a);
  return where(is_first, first, raised(b), check.location());
}

/// Takes apart a dimension of extent 2.
std::array<Value, 2> unstack(const Checker& check, const Value& x, int axis) {
  const Tiles both = reduce_in_pairs(
      check, {x, x}, axis, [](const Tiles& a, const Tiles& b) { return Tiles{a[0], b[1]}; });
  return {both[0], both[1]};
}

}  // namespace

Shape splice(const Checker& check, const Shape& shape, int axis, int count, const Shape& middle) {
  std::vector<std::int64_t> extents(shape.begin(), shape.begin() + axis);
  extents.insert(extents.end(), middle.begin(), middle.end());
  extents.insert(extents.end(), shape.begin() + axis + count, shape.end());
  if (std::ssize(extents) > Shape::max_rank)
    check.fail("a tile has at most {} dimensions", Shape::max_rank);
  return extents;
}

Value indices_along(const Checker& check, const Shape& shape, int axis) {
  Shape index_shape = shape;
  for (int dim = 0; dim < index_shape.rank(); ++dim)
    index_shape[dim] = dim == axis ? shape[dim] : 1;
  return reshaped(check, arange(0, shape[axis], check.location()), index_shape);
}

Value exchange(const Checker& check, const Value& x, int axis, std::int64_t mask) {
  const ValueType type = check.type_of(x);
  const std::int64_t step = std::reduce(type.shape.begin() + axis + 1, type.shape.end(),
                                        std::int64_t{1}, std::multiplies());
  return mask == 0 ? x : check.emit(Op::exchange, {x}, type, attribute::ExchangeMask{mask * step});
}

std::array<Value, 2> deinterleave(const Checker& check, const Value& x, int axis) {
  const Shape shape = check.type_of(x).shape;
  return unstack(check, reshaped(check, x, splice(check, shape, axis, 1, {shape[axis] / 2, 2})),
                 axis + 1);
}

Value interleave(const Checker& check, const Value& even, const Value& odd, int axis) {
  const Shape shape = check.type_of(even).shape;
  return reshaped(check, stack(check, even, odd, axis + 1),
                  splice(check, shape, axis, 1, {2 * shape[axis]}));
}

Value expand_dims(const Value& x, int axis, Location at) {
  const Checker check("expand_dims", at);
  const ValueType type = check.type_of(x);
  const int rank = type.shape.rank();
  if (axis < -rank - 1 || axis > rank)
    check.fail("{} cannot get a new axis {}", type.to_string(), axis);
  return reshaped(check, x, splice(check, type.shape, axis < 0 ? axis + rank + 1 : axis, 0, {1}));
}

Value broadcast_to(const Value& x, const Shape& shape, Location at) {
  const Checker check("broadcast_to", at);
  check.expect_tile_shape(shape);
  const ValueType type = check.type_of(x);
  bool fits = type.shape.rank() == 0 || type.shape.rank() == shape.rank();
  for (int dim = 0; fits && dim < type.shape.rank(); ++dim)
    fits = type.shape[dim] == 1 || type.shape[dim] == shape[dim];
  if (!fits) check.fail("{} does not broadcast to {}", type.to_string(), shape.to_string());
  return check.broadcast(x, shape);
}

Value reshape(const Value& x, const Shape& shape, Location at) {
  const Checker check("reshape", at);
  const ValueType type = check.type_of(x);
  Shape wanted = shape;
  const auto open = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
  if (open < shape.rank()) wanted[open] = 1;
  check.expect_tile_shape(wanted);
  if (open < shape.rank()) wanted[open] = type.shape.numel() / wanted.numel();
  if (wanted.numel() != type.shape.numel())
    check.fail("{} has {} elements, which do not make {}", type.to_string(), type.shape.numel(),
               shape.to_string());
  return reshaped(check, x, wanted);
}

Value permute(const Value& x, const Shape& dims, Location at) {
  return permuted({"permute", at}, x, dims);
}

Value trans(const Value& x, Location at) {
  const Checker check("trans", at);
  const ValueType type = check.type_of(x);
  if (type.shape.rank() < 2)
    check.fail("it takes a tile of two or more dimensions, not {}", type.to_string());
  Shape dims = type.shape;
  for (int dim = 0; dim < dims.rank(); ++dim) dims[dim] = dim;
  std::swap(dims[dims.rank() - 1], dims[dims.rank() - 2]);
  return permuted(check, x, dims);
}

Value flip(const Value& x, int axis, Location at) {
  const Checker check("flip", at);
  const ValueType type = check.type_of(x);
  axis = check.axis_of(type, axis);
  return exchange(check, x, axis, type.shape[axis] - 1);
}

Value join(const Value& a, const Value& b, Location at) {
  const Checker check("join", at);
  return stack(check, a, b, check.common_shape(std::array<Operand, 2>{a, b}).rank());
}

std::array<Value, 2> split(const Value& x, Location at) {
  const Checker check("split", at);
  const ValueType type = check.number(x);
  const int axis = check.axis_of(type, -1);
  if (type.shape[axis] != 2)
    check.fail("the last extent must be 2, but the tile is {}", type.to_string());
  return unstack(check, x, axis);
}

Value gather(const Value& x, const Value& indices, int axis, Location at) {
  const Checker check("gather", at);
  const ValueType type = check.number(x);
  const ValueType given = check.number(indices);
  axis = check.axis_of(type, axis);
  if (!given.dtype.is_integer() || given.shape.rank() != type.shape.rank())
    check.fail("the indices must be integers of the rank of {}, not {}", type.to_string(),
               given.to_string());
  const Shape shape = splice(check, type.shape, axis, 1, {given.shape[axis]});
  check.expect_tile_shape(shape);
  return check.emit(Op::gather, {x, check.fit(indices, "tile of indices", i32, shape)},
                    {type.dtype, shape}, attribute::Axis{axis});
}

}  // namespace kiln
