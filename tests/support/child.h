#pragma once

#include <filesystem>

#include "tests/support/testing.h"
#include "tools/cli/process.h"

namespace kiln::test {

/// Runs tests/runtime/child.cpp on the default device, with a cache of its own.
class Children {
 public:
  /// `before` goes between `env` and the program: variables, or a program to run it with.
  std::string run(const std::vector<std::string>& arguments = {},
                  const std::vector<std::string>& before = {}) const {
    std::vector<std::string> command{"env", "KILN_CACHE_DIR=" + cache(),
                                     "KILN_DEVICE=" + default_device().to_string()};
    command.insert(command.end(), before.begin(), before.end());
    command.push_back(beside_this_program("kiln-test-child"));
    command.insert(command.end(), arguments.begin(), arguments.end());
    return cli::run_program(command).output;
  }

  std::string cache() const { return directory / "cache"; }

  std::vector<std::filesystem::path> entries() const {
    std::vector<std::filesystem::path> paths;
    std::error_code absent;
    for (const auto& file : std::filesystem::directory_iterator(cache(), absent)) {
      if (file.path().extension() == ".kiln") paths.push_back(file);
    }
    return paths;
  }

  cli::TemporaryDirectory directory;
};

#define CHECK_HAS(text, part) \
  CHECK(doctest::String(std::string(text).c_str()) == doctest::Contains(part))

}  // namespace kiln::test
