// A planned `dot`, by multiply-adds, `mma` or `wgmma`. compiler/layout/dot_layout.h has their
// layouts.
#pragma once

#include "compiler/lowering/communication.h"

namespace mlir::kiln {

Registers lowerDot(Communication& program, const Target& target, DotOp op);

}  // namespace mlir::kiln
