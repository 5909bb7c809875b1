#pragma once

#include <optional>

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::kiln {

/// The registers that are ample for a thread of a plain elementwise kernel, which has its layouts.
/// Nothing for any other kernel.
///
/// Left alone, ptxas interleaves the maths of all of a thread's elements, and takes anything from
/// 32 to 56 registers for the same GELU. The programs that then no longer fit would have hidden
/// more latency than the interleaving does.
std::optional<unsigned> ampleRegisters(func::FuncOp kernel);

}  // namespace mlir::kiln
