#pragma once

#include <filesystem>

#include "runtime/cache/compiler_library.h"
#include "tests/support/testing.h"
#include "tools/cli/process.h"

namespace kiln::test {

/// Runs tests/runtime/child.cpp on the default device, with a cache of its own.
class Children {
 public:
  /// `before` goes between `env` and the program: variables, or a program to run it with.
  std::string run(const std::vector<std::string>& steps = {},
                  const std::vector<std::string>& before = {}) const {
    return start("kiln-test-child", steps, before).output;
  }

  /// The same with tests/runtime/server.cpp.
  std::string serve(const std::vector<std::string>& steps,
                    const std::vector<std::string>& before = {}) const {
    return start("kiln-test-server", steps, before).output;
  }

  /// Runs `kiln cache`, and ends its output with "exit N".
  std::string command(std::vector<std::string> arguments,
                      std::vector<std::string> before = {}) const {
    arguments.insert(arguments.begin(), "cache");
    before.insert(before.end(), {"sh", "-c", R"("$0" "$@"; echo exit $?)"});
    return start("kiln", arguments, before).output;
  }

  /// Runs `kiln cache warm` on the child's kernels.
  std::string warm(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(),
                     {"warm", "--load", beside_this_program("kiln-test-kernels.so")});
    return command(arguments);
  }

  /// A variable that gives a child a copy of the runtime with no compiler beside it, and the
  /// libraries in `also`.
  std::string without_compiler(const std::string& also = "") const {
    std::filesystem::create_directory(directory / "lib");
    std::filesystem::copy_file(library_directory() + "/libkiln.so.0",
                               directory / "lib/libkiln.so.0",
                               std::filesystem::copy_options::skip_existing);
    const char* inherited = std::getenv("LD_LIBRARY_PATH");
    return fmt::format("LD_LIBRARY_PATH={}:{}", directory / "lib",
                       also.empty() && inherited != nullptr ? inherited : also);
  }

  std::string cache() const { return directory / "cache"; }

  std::vector<std::filesystem::path> entries(std::string_view extension = ".kiln") const {
    std::vector<std::filesystem::path> paths;
    std::error_code absent;
    for (const auto& file : std::filesystem::directory_iterator(cache(), absent)) {
      if (file.path().extension() == extension) paths.push_back(file);
    }
    return paths;
  }

  cli::TemporaryDirectory directory;

 private:
  cli::ProcessResult start(const std::string& program, const std::vector<std::string>& arguments,
                           const std::vector<std::string>& before) const {
    std::vector<std::string> words{"env", "KILN_CACHE=1", "KILN_CACHE_DIR=" + cache(),
                                   "KILN_DEVICE=" + default_device().to_string()};
    words.insert(words.end(), before.begin(), before.end());
    words.push_back(beside_this_program(program));
    words.insert(words.end(), arguments.begin(), arguments.end());
    return cli::run_program(words);
  }
};

#define CHECK_HAS(text, part) \
  CHECK(doctest::String(std::string(text).c_str()) == doctest::Contains(part))

}  // namespace kiln::test
