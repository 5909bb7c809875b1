#pragma once

#include <atomic>
#include <cstdint>

namespace kiln {

/// What `stats()` reports.
struct Counters {
  std::atomic<std::uint64_t> traces;
  std::atomic<std::uint64_t> compiles;
  std::atomic<std::uint64_t> disk_hits;
  std::atomic<std::uint64_t> tunings;
  std::atomic<std::uint64_t> fallbacks;
};

inline constinit Counters counters{};

}  // namespace kiln
