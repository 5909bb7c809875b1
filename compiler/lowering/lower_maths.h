#pragma once

#include "compiler/targets/machine.h"

namespace mlir::kiln {

/// Whether LLVM's own lowering of an operation is exact on every target.
bool isInstruction(Operation* op);

/// Any other operation, on these scalars or vectors: a library call, or its fast approximation.
Expr buildMaths(Operation* op, ArrayRef<Expr> operands, const Machine& machine);

}  // namespace mlir::kiln
