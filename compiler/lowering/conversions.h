// Converts between f32 and the bits of the narrower floats, two at a time as GPUs do.
#pragma once

#include "compiler/targets/machine.h"

namespace mlir::kiln {

inline bool isNarrowFloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32;
}

/// These two take vectors too.
Expr narrowInSoftware(Expr x, FloatType to);
Expr widenInSoftware(Expr narrow, FloatType from);

Pair narrow(const Machine& target, const Pair& values, FloatType to);
Pair widen(const Machine& target, const Pair& bits, FloatType from);

}  // namespace mlir::kiln
