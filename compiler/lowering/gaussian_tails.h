// `erfc` and `ndtr` in f32, for every target. They take a third fewer instructions than
// libdevice's, which would keep GELU from reaching the bandwidth of memory.
#pragma once

#include "compiler/targets/machine.h"

namespace mlir::kiln {

/// A function by its name in CUDA, if it is one of these and `x` is f32.
std::optional<Expr> buildGaussianTail(const Machine& machine, StringRef function, Expr x);

/// erfc(|x|).
Expr erfcOfMagnitude(const Machine& machine, Expr x);

}  // namespace mlir::kiln
