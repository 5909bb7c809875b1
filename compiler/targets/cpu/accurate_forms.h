// The f32 functions that activations and softmax spend their time in. A call of a library would
// spill all vector registers, so these are built in line.
#pragma once

#include "compiler/targets/machine.h"

namespace mlir::kiln::cpu {

/// A function by its name in C, if it is one of these and `x` is f32.
std::optional<Expr> buildAccurateForm(const Machine& machine, StringRef function, Expr x);

/// See `Approximation::Exp2Normal`.
Expr exp2Normal(Expr x);

}  // namespace mlir::kiln::cpu
