// Atomics, prefetches, printing and assertions. Of the threads that hold one element, only its
// owner acts.
#pragma once

#include "compiler/lowering/communication.h"

namespace mlir::kiln {

/// The bits that an atomic leaves where it has found `old`.
Expr updatedBits(const Machine& target, const Atomic& atomic, Expr old);

/// printf's format for one element: the program's ids, the element's coordinates, and the values.
std::string lineFormatOf(PrintOp op);
SmallVector<Expr> coordinatesOf(Expr index, ArrayRef<int64_t> shape);

Registers lowerAtomic(Communication& program, const Target& target, AtomicOp op);
void lowerPrefetch(Communication& program, PrefetchOp op);
void lowerPrint(Communication& program, PrintOp op);
void lowerAssert(Communication& program, AssertOp op);

}  // namespace mlir::kiln
