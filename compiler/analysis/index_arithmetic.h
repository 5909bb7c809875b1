#pragma once

#include "compiler/dialect/dialect.h"

namespace mlir::kiln {

/// Finds the tiles that are cheaper to compute again than to keep or to move between threads: a
/// few steps of integer or pointer arithmetic on `arange` and scalars.
class IndexArithmetic {
 public:
  explicit IndexArithmetic(Operation* root);

  bool contains(Operation* op) const { return depths_.contains(op); }
  bool contains(Value value) const { return contains(value.getDefiningOp()); }

 private:
  DenseMap<Operation*, unsigned> depths_;
};

}  // namespace mlir::kiln
