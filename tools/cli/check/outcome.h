// What `kiln check` has to say about one formula, case or kernel.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace kiln::cli {

struct Outcome {
  enum class Status : std::uint8_t { passed, failed, not_checked };

  std::string name;
  Status status;
  /// Whole lines, for people.
  std::string text;
  /// What `--json` adds to the name and whether it passed.
  nlohmann::ordered_json details = nlohmann::ordered_json::object();
  double seconds = 0;
};

/// A check that has thrown.
inline Outcome failed_with(const std::string& name, const std::exception& error) {
  return {name,
          Outcome::Status::failed,
          name + ": FAILED\n  " + error.what() + "\n",
          {{"error", error.what()}}};
}

std::string to_junit(const std::vector<Outcome>& outcomes);

}  // namespace kiln::cli
