// A user's own kernels, as `--load` and Python's `load` are given them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "dsl/private_api.h"

namespace kiln {

inline constexpr std::uint64_t max_library_bytes = std::uint64_t{1} << 30;

/// True for a C++ source and false for a shared library. Throws if the file is neither.
KILN_PRIVATE_API bool is_source_file(const std::string& path);

/// Runs a library's initialisers, which define its kernels. Throws before any has run if it was
/// built for another version of Kiln. Errors call it `shown_as`.
KILN_PRIVATE_API void open_user_library(const std::string& path, const std::string& shown_as);

/// Has a library keep its inline variables to itself. g++ marks them as unique in the process, so
/// the library would otherwise see those of another that was loaded earlier, or of its own last
/// build.
KILN_PRIVATE_API void isolate_symbols(std::string& library);

/// Throws unless `headers` is this build's `KILN_HEADERS`.
void check_headers(std::string_view headers, std::string_view subject);

}  // namespace kiln
