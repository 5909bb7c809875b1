#pragma once

#include <kiln/settings.h>

#include <functional>

#include "dsl/private_api.h"

namespace kiln {

/// The settings that those environment variables give. `variable` is as `std::getenv`.
KILN_PRIVATE_API Settings read_settings(const std::function<const char*(const char*)>& variable);

}  // namespace kiln
