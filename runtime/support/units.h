// Sizes and ages as people read them. <kiln/settings.h> has the functions that parse them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "dsl/private_api.h"

namespace kiln {

/// For example "812 B" or "1.5 GiB".
KILN_PRIVATE_API std::string format_size(std::uint64_t bytes);
/// For example "45 s" or "3 d".
KILN_PRIVATE_API std::string format_age(std::chrono::seconds age);

}  // namespace kiln
