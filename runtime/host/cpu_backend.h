#pragma once

#include "runtime/backend.h"

namespace kiln {

Backend& cpu_backend();

}  // namespace kiln
