#pragma once

#include "compiler/targets/cpu/plan.h"
#include "compiler/targets/cpu/tile_values.h"

namespace mlir::kiln::cpu {

/// The buffers that a sweep fills, in the order of its lists.
struct SweepOutputs {
  /// For each root, those of its results.
  SmallVector<SmallVector<Buffer, 2>> results;
  /// For its copies, and then for its kept tiles.
  SmallVector<std::pair<Value, Buffer>> tiles;
};

void buildSweep(TileValues& values, const Sweep& sweep, const Place& place,
                const SweepOutputs& outputs, bool fuses);

/// A loop from `begin` up to `end` that carries values. `body` takes its counter and those.
SmallVector<Value> buildLoop(Expr begin, Expr end, int64_t step, ValueRange carried,
                             function_ref<SmallVector<Value>(Expr, ValueRange)> body);

}  // namespace mlir::kiln::cpu
