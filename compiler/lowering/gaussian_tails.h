// `erfc` and `ndtr` in f32, for every target. With libdevice's, GELU is compute-bound. These take a
// third fewer instructions.
#pragma once

#include "compiler/targets/machine.h"

namespace mlir::kiln {

/// Builds a function by its name in CUDA, if it is one of these and `x` is f32.
std::optional<Expr> buildGaussianTail(const Machine& machine, StringRef function, Expr x);

/// Returns erfc(|x|).
Expr erfcOfMagnitude(const Machine& machine, Expr x);

}  // namespace mlir::kiln
