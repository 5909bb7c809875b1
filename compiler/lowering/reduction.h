// Reductions: within each thread, then between lanes by shuffles, then between warps through shared
// memory.
#pragma once

#include "compiler/lowering/communication.h"

namespace mlir::kiln {

/// One scalar of each tile that is reduced.
using Element = SmallVector<Expr, 2>;
/// Builds the reduction's region.
using Combiner = function_ref<Element(const Element&, const Element&)>;

/// Gives an element for each register of the results.
SmallVector<Element> lowerReduce(Communication& program, ReduceOp op, Combiner combine);

}  // namespace mlir::kiln
