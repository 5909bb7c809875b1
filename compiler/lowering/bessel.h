#pragma once

#include "compiler/targets/target.h"

namespace mlir::kiln {

/// `j0`, `j1`, `y0` or `y1` of an f64; nothing for any other call. Beyond 8, libdevice's have an
/// absolute error of up to 5e-12, so Hankel's form takes their place there.
std::optional<Expr> buildBessel(const Target& target, StringRef function, Expr x);

}  // namespace mlir::kiln
