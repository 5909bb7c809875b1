// The two devices that run compiled code on the host.
#pragma once

#include "runtime/devices/backend.h"

namespace kiln {

Backend& cpu_backend();
Backend& emulator_backend();

}  // namespace kiln
