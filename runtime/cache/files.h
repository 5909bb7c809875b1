// Whole files, safely beside other processes. Failures are thrown with the path and the cause.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// Nothing if there is no such file.
std::optional<std::string> read_file(const std::string& path, std::uint64_t max_bytes);

/// Writes a temporary file and renames it, so that a reader sees all of it or none.
void publish_file(const std::string& path, std::string_view bytes);

/// Creates what is missing of the path, for its owner alone.
void create_private_directory(const std::string& path);

}  // namespace kiln
