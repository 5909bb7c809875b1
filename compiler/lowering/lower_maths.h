#pragma once

#include "compiler/targets/machine.h"

namespace mlir::kiln {

/// Whether LLVM's own lowering of an operation is exact on every target.
bool isInstruction(Operation* op);

/// Builds an operation that is not `isInstruction`, on scalars or vectors, as a library call or a
/// fast approximation.
Expr buildMaths(Operation* op, ArrayRef<Expr> operands, const Machine& machine);

}  // namespace mlir::kiln
