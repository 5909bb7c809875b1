// Programmatic dependent launch lets a kernel start while the one before it still runs. Every
// program then waits for that kernel before it reads or writes, and only afterwards lets the next
// one start, so that the order of a chain is transitive.
//
// In an ordinary launch the wait does nothing, but the second step would still let a dependent
// kernel start early. So such a launch asks for an odd number of bytes of dynamic shared memory,
// and the kernel then skips that step. This takes neither a variant nor a parameter.
//
// The time before the wait is used too: a thread computes its addresses, and asks for their lines
// to be brought into the L2 cache. That reads no value. All writes go through L2, so a line that
// the kernel before has yet to write is brought up to date there, and no load can see it stale.
#pragma once

#include "compiler/dialect/expr.h"

namespace mlir::kiln {

struct WideLoad {
  Value address;
  Value predicate;  ///< Null for always.
  unsigned bytes;
};

/// What a thread accesses in the kernel's entry block.
struct Traffic {
  /// These may be prefetched.
  SmallVector<WideLoad> wideLoads;
  unsigned wideBytes = 0;
  unsigned narrowBytes = 0;

  void add(unsigned bytes) { (bytes >= 8 ? wideBytes : narrowBytes) += bytes; }
  /// Single elements beside vectors are a gather, which the cache serves.
  unsigned bytes() const { return std::max(wideBytes, narrowBytes); }
};

/// The operations up to `endOfSetUp`, if there is one, need not wait. Without `triggers`, the next
/// kernel never starts early.
void insertDependentLaunch(Emitter& emit, Block& entry, Operation* endOfSetUp,
                           const Traffic& traffic, bool triggers);

}  // namespace mlir::kiln
