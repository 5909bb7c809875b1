#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kiln::cli {

/// A program by its path, or on PATH.
std::optional<std::string> find_program(const std::string& name);

struct ProcessResult {
  bool succeeded;
  /// Standard output and standard error together.
  std::string output;
};

/// Runs a program, with no shell, and waits for it.
ProcessResult run_program(const std::vector<std::string>& command);

/// A private directory that is removed with all that is in it.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  std::string operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace kiln::cli
