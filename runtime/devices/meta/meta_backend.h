#pragma once

#include "runtime/devices/backend.h"

namespace kiln {

Backend& meta_backend();

}  // namespace kiln
