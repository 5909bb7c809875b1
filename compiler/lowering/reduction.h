// Sums over a tile: within a thread, then between the lanes of a warp by shuffles, then between
// warps through shared memory. Each step is a fixed tree, so all threads get the same bits.
#pragma once

#include "compiler/lowering/thread_values.h"

namespace mlir::kiln {

Expr lowerSum(Value tile, ThreadValues& values, Thread& thread);

}  // namespace mlir::kiln
