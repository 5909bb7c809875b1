#pragma once

#include "compiler/targets/cpu/tile_values.h"

namespace mlir::kiln::cpu {

/// One reduction within a sweep. If the inner loop runs along its axis, each lane combines its own
/// elements in turn. The lanes are then combined in pairs, neighbours first. What the other loops
/// add along the axis is combined in the results' buffers.
class Reduction {
 public:
  Reduction(TileValues& values, ReduceOp op, const Place& place, ArrayRef<Buffer> results,
            bool fuses);

  /// What the inner loop carries for it, which may be nothing.
  SmallVector<Value> start() const;
  /// `place` is the sweep's. It may be widened if the reduction is along the row or within the
  /// lanes.
  SmallVector<Value> step(ValueRange carried, const Place& place) const;
  bool isAlongRow() const { return isAlongRow_; }
  bool isWithinLanes() const { return (axisBits_ & ~place_.laneBits()) == 0; }
  void finish(ValueRange carried) const;

 private:
  using Element = SmallVector<Expr, 2>;

  Element combine(const Element& earlier, const Element& later) const;
  /// The only operation that makes a result from its own two arguments; or null.
  Operation* plainCombiner(unsigned result) const;
  Element addPiece(const Element& totals, function_ref<Expr(Value)> pieceOf) const;
  std::optional<Expr> addProduct(Value source, Expr total, function_ref<Expr(Value)> pieceOf) const;
  void addToResults(Element element, Place place) const;

  TileValues& values_;
  mutable ReduceOp op_;
  Place place_;
  SmallVector<Buffer, 2> results_;
  bool fuses_;
  unsigned axisBits_;
  bool isAlongRow_;
  /// There is one identity for each result, or none at all if any result lacks one.
  SmallVector<TypedAttr> identities_;
};

}  // namespace mlir::kiln::cpu
