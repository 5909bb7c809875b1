#pragma once

#include <functional>

#include "dsl/private_api.h"
#include "runtime/devices/backend.h"

namespace kiln {

Backend& meta_backend();

/// A launch on the meta device.
struct Rehearsed {
  std::string kernel;
  /// The variant's target is not meaningful here.
  Variant variant;
  const KernelDefinition* definition;
  std::shared_ptr<const Trace> trace;
  double programs = 0;
};

/// Gives the launches that `action` makes on the meta device, in this thread. That device then
/// stands for one with this target, if there is one, and its tensors read as zeros.
KILN_PRIVATE_API std::vector<Rehearsed> rehearse(const std::function<void()>& action,
                                                 const std::string& target = "");

/// Whether the meta device stands for a GPU, by `rehearse` or by the settings.
bool rehearses_gpu();

/// Whether to choose for this device the kernels that a GPU gets.
inline bool acts_as_gpu(Device device) {
  return device.is_gpu() || (device == Device::meta() && rehearses_gpu());
}

}  // namespace kiln
