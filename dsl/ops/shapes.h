// The steps that changes of shape, reductions, scans and sorting are made of.
#pragma once

#include <kiln/reductions.h>

#include "dsl/trace/checker.h"

namespace kiln {

/// Returns `shape` with the `count` extents from `axis` on replaced by those of `middle`.
Shape splice(const Checker& check, const Shape& shape, int axis, int count, const Shape& middle);

/// The index along `axis` of each element, in a shape that broadcasts to `shape`.
Value indices_along(const Checker& check, const Shape& shape, int axis);

/// Element `i` along `axis` of the result is element `i ^ mask` of `x`.
Value exchange(const Checker& check, const Value& x, int axis, std::int64_t mask);

/// A `reduce` of tiles of one shape. `combine` always has the earlier element on its left, so it
/// may choose the first or the last, as long as it does not care which neighbours are paired.
Tiles reduce_in_pairs(const Checker& check, const Tiles& tiles, int axis,
                      const CombineTiles& combine);

/// The first splits `x` into its even and odd elements along `axis`, and the second joins them
/// again.
std::array<Value, 2> deinterleave(const Checker& check, const Value& x, int axis);
Value interleave(const Checker& check, const Value& even, const Value& odd, int axis);

/// Tiles broadcast to one shape, and with their weak values made strong.
Tiles to_one_shape(const Checker& check, const Tiles& tiles);
/// Calls `combine`, and throws unless it keeps the number, the dtypes and the shape of the values.
Tiles combine_checked(const Checker& check, const CombineTiles& combine, const Tiles& a,
                      const Tiles& b);
CombineTiles on_one_tile(const Combine& combine);
/// The value that loses every `maximum`, or with `highest` every `minimum`.
Number limit_of(DType dtype, bool highest);
/// The dtype of a sum of `x`.
DType accumulator_of(const Checker& check, const Value& x);

}  // namespace kiln
