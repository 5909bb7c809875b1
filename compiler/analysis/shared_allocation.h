// Gives each shared matrix, ring and queue of a kernel its place. Those that do not live at the
// same time may have the same one, as each is first written after a barrier.
#pragma once

#include "compiler/dialect/dialect.h"

namespace mlir::kiln {

class SharedAllocation {
 public:
  explicit SharedAllocation(Operation* kernel) { place(kernel->getRegion(0).front(), {}); }

  unsigned offsetOf(Operation* op) const { return offsets_.at(op); }
  unsigned totalBytes() const { return total_; }

 private:
  struct Taken {
    unsigned begin;
    unsigned end;
    /// It is null if the range is taken throughout the block.
    Operation* lastUser;
  };

  void place(Block& block, SmallVector<Taken> taken);

  DenseMap<Operation*, unsigned> offsets_;
  unsigned total_ = 0;
};

}  // namespace mlir::kiln
