// The machine's GPUs, for code that does not include cuda.h.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dsl/private_api.h"
#include "runtime/devices/backend.h"

namespace kiln::cuda {

struct Survey {
  std::vector<Device> usable;
  /// For example "13.0"; empty if there is no driver.
  std::string driver_version;
  /// Whether there seems to be a GPU, usable or not.
  bool has_gpu = false;
  /// Why there is no GPU, or why one cannot be used.
  std::string problem;
};

/// Starts the driver, but makes no context.
KILN_PRIVATE_API const Survey& survey();

/// Throws if that GPU cannot be used.
Backend& backend(int index);

/// The GPU of the thread's current context, or else the default one.
KILN_PRIVATE_API Device current_device();
/// Returns nothing for a default stream.
std::optional<Device> device_of_stream(CUstream_st* stream);
/// Returns nothing for host memory, whether or not it is pinned.
std::optional<Device> device_of_memory(const void* data);
bool is_managed(const void* data);

/// Whether the thread's current context is one that the program has made itself on that GPU. Its
/// default streams are not in order with Kiln's.
KILN_PRIVATE_API bool is_in_other_context(Device gpu);

}  // namespace kiln::cuda
