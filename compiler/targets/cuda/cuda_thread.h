#pragma once

#include "compiler/targets/target.h"

namespace mlir::kiln {

inline constexpr unsigned kGlobalAddressSpace = 1;

/// `capability` is 90 for sm_90.
std::unique_ptr<Thread> makeCudaThread(Emitter& emit, unsigned capability, unsigned sharedLimit);

}  // namespace mlir::kiln
