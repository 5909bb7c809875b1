#pragma once

#include <functional>

#include "runtime/devices/backend.h"

namespace kiln {

Backend& meta_backend();

/// A launch on the meta device.
struct Rehearsed {
  std::string kernel;
  /// Its target is empty.
  Variant variant;
};

/// Gives the launches that `action` makes on the meta device, in this thread. That device then
/// claims to have clusters of that size.
std::vector<Rehearsed> rehearse(const std::function<void()>& action, int max_cluster_size = 1);

}  // namespace kiln
