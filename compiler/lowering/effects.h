// Atomics, prefetches, printing and assertions. Of the threads that hold one element, only its
// owner acts.
#pragma once

#include "compiler/lowering/communication.h"

namespace mlir::kiln {

Registers lowerAtomic(Communication& program, const Target& target, AtomicOp op);
void lowerPrefetch(Communication& program, PrefetchOp op);
void lowerPrint(Communication& program, PrintOp op);
void lowerAssert(Communication& program, AssertOp op);

}  // namespace mlir::kiln
