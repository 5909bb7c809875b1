#pragma once

#include "compiler/interface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::kiln {

/// Says what the compiler has made of each access, costly index operation and maths function of a
/// kernel that has its layouts, and why. Each line starts with the user's file and line.
std::string report(func::FuncOp kernel, const ::kiln::Assumptions& assumptions);

}  // namespace mlir::kiln
