// A user's C++ file as a shared library.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kiln::cli {

struct UserLibrary {
  std::string bytes;
  /// The source and every header that it includes.
  std::vector<std::string> inputs;
};

/// Builds the source, unless the cache holds a build whose inputs have not changed since.
UserLibrary build_library(const std::string& source);

/// The same for a source's text. It finds headers as a file in the working directory would.
UserLibrary build_library_of_text(const std::string& text);

/// The source, and the headers that it includes but for the system's.
std::vector<std::string> own_inputs(const std::string& source);

/// The builds that a cache directory holds, the last used first.
std::vector<std::filesystem::path> cached_builds(const std::string& cache_directory);

/// What the environment adds to a build: $CXXFLAGS, and the paths that headers are looked for in.
std::vector<std::string> build_flags();

/// The words of $CXX, or the first C++ compiler on PATH; empty if there is none.
std::vector<std::string> host_compiler();

/// Where Kiln's own headers are.
std::filesystem::path include_directory();

}  // namespace kiln::cli
