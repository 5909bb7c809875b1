// A `dot` that is planned for `wgmma`.
#pragma once

#include "compiler/lowering/communication.h"

namespace mlir::kiln::hopper {

Registers lowerWgmma(Communication& program, DotOp op);
Registers lowerAwaitDot(Communication& program, AwaitDotOp op);

}  // namespace mlir::kiln::hopper
