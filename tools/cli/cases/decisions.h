// What is chosen in a run of a case, and the values that are worth choosing.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace kiln::cli {

/// A value from `min` to `max`. A smaller one is simpler.
struct Decision {
  enum class Kind : std::uint8_t { size, option, offset, data };

  std::string name;
  Kind kind;
  std::int64_t min;
  std::int64_t max;
  std::int64_t step = 1;
  /// Unless this is a size, the value is a place in this list.
  std::vector<std::string> options = {};
  std::int64_t value = 0;

  std::string text() const;
  /// The greatest value that it allows up to `wanted`, or else the least.
  std::int64_t at_most(std::int64_t wanted) const;
  /// In order: the edges, a few primes, and the powers of two with their neighbours.
  std::vector<std::int64_t> telling_values() const;
};

using Decisions = std::vector<Decision>;
using Chooser = std::function<std::int64_t(const Decision&)>;

/// Chooses as near to earlier decisions as the bounds allow.
Chooser repeat(Decisions earlier);

/// For example "rows=3,dtype=bf16", which `-D` takes.
std::string as_options(const Decisions& decisions);

/// Calls `run` with each combination of candidates, until it returns true. A later decision's
/// candidates may depend on the earlier choices. Throws if there are more than a million.
void for_each_combination(
    const std::function<std::vector<std::int64_t>(const Decision&)>& candidates_of,
    const std::function<bool(const Chooser&)>& run);

}  // namespace kiln::cli
