#pragma once

#include "compiler/analysis/axis_analysis.h"
#include "compiler/targets/cpu/cpu_machine.h"

namespace mlir::kiln::cpu {

/// An elementwise operation on scalars, or on vectors of one length.
Expr buildElementwise(Operation* op, ArrayRef<Expr> operands, const CpuMachine& machine,
                      const AxisAnalysis& axes);

}  // namespace mlir::kiln::cpu
