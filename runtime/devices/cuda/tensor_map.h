#pragma once

#include <span>

#include "compiler/launch_needs.h"
#include "runtime/devices/cuda/driver.h"

namespace kiln::cuda {

/// A few bytes that stand in for an empty tensor. TMA faults on a base that is not
/// mapped, even if all that it is asked for is outside.
CUdeviceptr placeholder_in(CUcontext context);

/// Describes a tensor of a launch, whose arguments are `words`, to TMA.
CUresult encode(CUtensorMap& encoded, const TensorMap& map, std::span<const std::uint64_t> words,
                CUdeviceptr placeholder);

}  // namespace kiln::cuda
