#pragma once

#include "compiler/lowering/communication.h"

namespace mlir::kiln {

/// Counts the bins with atomics in shared memory.
Registers lowerHistogram(Communication& program, HistogramOp op);

}  // namespace mlir::kiln
