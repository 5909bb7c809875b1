// Changing the shape of tiles and the places of their elements. A negative axis counts from the
// end.
#pragma once

#include <kiln/error.h>
#include <kiln/shape.h>
#include <kiln/value.h>

#include <array>

namespace kiln {

/// Adds a dimension of extent 1, which becomes `axis`: NumPy's `x[:, None]` is `expand_dims(x, 1)`.
Value expand_dims(const Value& x, int axis, Location at = Location::current());
/// Repeats a scalar, or the dimensions of extent 1 in a tile of that rank.
Value broadcast_to(const Value& x, const Shape& shape, Location at = Location::current());
/// The same elements in row-major order. One extent may be -1.
Value reshape(const Value& x, const Shape& shape, Location at = Location::current());
/// Dimension `i` of the result is dimension `dims[i]` of `x`.
Value permute(const Value& x, const Shape& dims, Location at = Location::current());
/// Swaps the last two dimensions.
Value trans(const Value& x, Location at = Location::current());
/// Reverses the elements along `axis`.
Value flip(const Value& x, int axis = -1, Location at = Location::current());

/// Stacks `a` and `b` along a new last dimension.
Value join(const Value& a, const Value& b, Location at = Location::current());
/// The inverse of `join`, for numbers: the last extent must be 2.
std::array<Value, 2> split(const Value& x, Location at = Location::current());

/// For axis 0, `result[i][j]` is `x[indices[i][j]][j]`. The other extents of `indices` are those of
/// `x`, or 1. An index is taken modulo the extent.
Value gather(const Value& x, const Value& indices, int axis, Location at = Location::current());

}  // namespace kiln
