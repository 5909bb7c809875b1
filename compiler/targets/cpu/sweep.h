#pragma once

#include "compiler/targets/cpu/plan.h"
#include "compiler/targets/cpu/tile_values.h"

namespace mlir::kiln::cpu {

/// The buffers that a sweep fills, in the order of its lists.
struct SweepOutputs {
  /// Each root has a buffer for each of its results.
  SmallVector<SmallVector<Buffer, 2>> results;
  /// The sweep's copies come first, and then its kept tiles.
  SmallVector<std::pair<Value, Buffer>> tiles;
};

void buildSweep(TileValues& values, const Sweep& sweep, const Place& place,
                const SweepOutputs& outputs, bool fuses);

/// Builds a loop from `begin` up to `end`. `body` takes the counter and the carried values.
SmallVector<Value> buildLoop(Expr begin, Expr end, int64_t step, ValueRange carried,
                             function_ref<SmallVector<Value>(Expr, ValueRange)> body);

}  // namespace mlir::kiln::cpu
