#pragma once

#include "runtime/devices/cuda/gpu_backend.h"

namespace kiln::cuda {

/// Loads the entry's cubin, after making it from the PTX if it has none that the driver takes.
/// The code is never unloaded, as a graph may refer to it.
Loaded load_on_gpu(Entry& entry, const Gpu& gpu, const Context& context);

}  // namespace kiln::cuda
