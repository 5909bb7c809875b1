// Integer arithmetic on one thread's scalars, in as few bits as is exact.
#pragma once

#include "compiler/analysis/axis_analysis.h"
#include "compiler/dialect/expr.h"

namespace mlir::kiln {

/// Whether an operation on i64 gives the same result if its operands are cut to i32.
bool worksIn32Bits(Operation* op, const AxisAnalysis& axes);

/// The low half of an i64.
Expr lowHalf(Expr x);

/// One element of a `kiln.divide`.
Expr divideIntegers(DivideOp op, ArrayRef<Expr> operands, const AxisAnalysis& axes);

}  // namespace mlir::kiln
