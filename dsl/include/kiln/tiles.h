/// @file
/// Functions that reshape tiles and rearrange their elements.
///
/// A negative axis counts from the end.
#pragma once

#include <kiln/error.h>
#include <kiln/shape.h>
#include <kiln/value.h>

#include <array>

#pragma GCC visibility push(default)
namespace kiln {

/// Inserts a dimension of extent 1 at `axis`. NumPy's `x[:, None]` is `expand_dims(x, 1)`.
Value expand_dims(const Value& x, int axis, Location at = Location::current());
/// Broadcasts a scalar, or a tile of the same rank, to `shape`. Dimensions of extent 1 are
/// repeated.
Value broadcast_to(const Value& x, const Shape& shape, Location at = Location::current());
/// Gives the elements a new shape, and keeps their row-major order. One extent may be -1.
Value reshape(const Value& x, const Shape& shape, Location at = Location::current());
/// Reorders the dimensions. Dimension `i` of the result is dimension `dims[i]` of `x`.
Value permute(const Value& x, const Shape& dims, Location at = Location::current());
/// Swaps the last two dimensions.
Value trans(const Value& x, Location at = Location::current());
/// Reverses the elements along `axis`.
Value flip(const Value& x, int axis = -1, Location at = Location::current());

/// Stacks `a` and `b` along a new last dimension.
Value join(const Value& a, const Value& b, Location at = Location::current());
/// Undoes `join` for a tile of numbers, whose last extent must be 2.
std::array<Value, 2> split(const Value& x, Location at = Location::current());

/// Picks elements along `axis`. For axis 0, `result[i][j]` is `x[indices[i][j]][j]`. The other
/// extents of `indices` must be those of `x`, or 1. An index is taken modulo the extent.
Value gather(const Value& x, const Value& indices, int axis, Location at = Location::current());

}  // namespace kiln
#pragma GCC visibility pop
