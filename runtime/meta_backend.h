#pragma once

#include "runtime/backend.h"

namespace kiln {

Backend& meta_backend();

}  // namespace kiln
