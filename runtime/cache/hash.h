#pragma once

#include <string>
#include <string_view>

#include "dsl/private_api.h"

namespace kiln {

inline constexpr std::size_t digest_length = 32;
/// How much of a digest people are shown.
inline constexpr std::size_t short_key_length = 12;

/// The 128-bit XXH3 hash, as hexadecimal digits.
KILN_PRIVATE_API std::string digest(std::string_view bytes);

}  // namespace kiln
