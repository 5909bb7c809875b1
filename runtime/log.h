#pragma once

#include <string_view>

namespace kiln {

/// Writes to standard error, the first time for each `topic`.
void warn_once(std::string_view topic, std::string_view message);

}  // namespace kiln
