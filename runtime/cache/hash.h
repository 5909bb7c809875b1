#pragma once

#include <string>
#include <string_view>

namespace kiln {

inline constexpr std::size_t digest_length = 32;

/// The 128-bit XXH3 hash, as hexadecimal digits.
std::string digest(std::string_view bytes);

}  // namespace kiln
