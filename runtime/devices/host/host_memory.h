#pragma once

#include <kiln/settings.h>

namespace kiln {

/// Where a program's own host memory counts as being: on `cpu`, unless a device for tests is
/// chosen.
inline Device device_of_host_memory() {
  const std::optional<Device>& chosen = settings().device;
  return chosen == Device::interpreter() || chosen == Device::emulator() ? *chosen : Device::cpu();
}

}  // namespace kiln
