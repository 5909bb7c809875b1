// A dot as a register-blocked kernel. A few rows of the result, two vectors wide, stay in registers
// for the whole of K. Each such panel of `b` is contiguous, and stays in L1 while all rows pass.
#pragma once

#include "compiler/targets/cpu/buffers.h"
#include "compiler/targets/host.h"

namespace mlir::kiln::cpu {

/// The order in which the buffer of an operand of a dot has its elements.
Place packedOrder(OpOperand& operand, const Processor& processor);

/// Adds the product to `accumulator`, which is row-major. All three have one element type.
void buildDot(DotOp dot, const Buffer& a, const Buffer& b, const Buffer& accumulator,
              const Processor& processor);

}  // namespace mlir::kiln::cpu
