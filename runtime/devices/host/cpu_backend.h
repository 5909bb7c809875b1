#pragma once

#include "runtime/devices/backend.h"

namespace kiln {

Backend& cpu_backend();

}  // namespace kiln
