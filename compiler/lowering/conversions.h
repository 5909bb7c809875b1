// Between f32 and the bits of the narrower floats, two at a time as GPUs do it.
#pragma once

#include "compiler/targets/target.h"

namespace mlir::kiln {

inline bool isNarrowFloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32;
}

Pair narrow(const Target& target, const Pair& values, FloatType to);
Pair widen(const Target& target, const Pair& bits, FloatType from);

}  // namespace mlir::kiln
