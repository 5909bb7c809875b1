#pragma once

#include "compiler/analysis/axis_analysis.h"
#include "compiler/analysis/index_arithmetic.h"

namespace mlir::kiln {

/// Finds the arithmetic that only a masked store uses, so that a thread can skip it for the vectors
/// that are masked off.
///
/// It takes masks such as `arange(0, 8192) < 5120`, which leave many lanes idle in every program.
/// The mask at the end of an array idles few, and a branch would cost more than it saves.
class SkippableWork {
 public:
  SkippableWork(Operation* root, const AxisAnalysis& axes);

  bool contains(Operation* op) const { return skippable_.contains(op); }
  /// Returns, in order, the elementwise operations that only this store uses. They have its layout.
  /// The list is empty if they are not worth a branch.
  ArrayRef<Operation*> before(StoreOp store) const;

 private:
  DenseMap<Operation*, SmallVector<Operation*>> byStore_;
  DenseSet<Operation*> skippable_;
};

}  // namespace mlir::kiln
