#pragma once

#include <kiln/kiln.h>

#include "tests/support/dice.h"

namespace kiln::test {

/// Takes tiles of one dimension through random shapes, reductions, scans, loops and branches, and
/// back. Each step is exact in any order, and none throws inside a loop or a branch.
class RandomTiles {
 public:
  /// The pointers have a tile's worth of elements each.
  RandomTiles(Dice& dice, const Value& input, const Value& output)
      : dice_(dice), input_(input), output_(output) {}

  Value apply(const Value& x, const Value& other, int depth = 0);

 private:
  Shape random_shape(std::int64_t size);
  Value permuted(const Value& x);
  Value offsets_in_some_order(const Shape& shape);
  Value reduced(const Value& x, int axis, const Value& mask);
  Value rearranged(const Value& x, const Value& other);
  Value nested(const Value& x, const Value& other, int depth);

  Dice& dice_;
  Value input_;
  Value output_;
};

}  // namespace kiln::test
