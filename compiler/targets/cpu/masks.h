// Most masks say only where a row ends. So a sweep's inner loop is cut in three: where all of its
// masks are true, which needs none of them; where they must be computed; and where all are false.
#pragma once

#include "compiler/targets/cpu/plan.h"
#include "compiler/targets/cpu/tile_values.h"

namespace mlir::kiln::cpu {

class RowMasks {
 public:
  /// Builds the bounds for the current row of the sweep.
  RowMasks(TileValues& values, const Sweep& sweep, const Place& place);

  /// The iteration's place is the sweep's, `widened` by that many bits.
  void assumeTrue(TileValues::Iteration& iteration, unsigned extraBits) const;
  void assumeFalse(TileValues::Iteration& iteration) const;

  /// Both count elements, in whole vectors. Each is null if no part of a row is known to be all
  /// true, or all false.
  Value trueUntil;
  Value falseFrom;

 private:
  struct Span {
    Value trueUntil;
    Value falseFrom;
    /// Whether `trueUntil` speaks for the whole mask, and not just for some of its terms.
    bool isWhole = false;
  };

  Span spanOf(Value mask, const Place& place, bool takesUniform);
  Span spanOf(arith::CmpIOp compare, const Place& place);
  Value lesser(Value a, Value b) const;

  TileValues& values_;
  Place place_;
  int64_t length_;
  SmallVector<Value> masks_;
  SmallVector<std::pair<Value, Place>> trueTerms_;
  /// A long chain of masks is not worth following.
  unsigned termsLeft_ = 256;
};

}  // namespace mlir::kiln::cpu
