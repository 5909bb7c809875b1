#pragma once

#include <kiln/settings.h>

#include <functional>

namespace kiln {

/// The settings that those environment variables give. `variable` is as `std::getenv`.
Settings read_settings(const std::function<const char*(const char*)>& variable);

}  // namespace kiln
