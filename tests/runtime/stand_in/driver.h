// A stand-in for libcuda.so.1 with GPUs that this machine lacks. It runs no kernel; it records.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace stand_in {

/// GPUs 0 and 1 are peers.
inline constexpr std::array capabilities{90, 80, 130, 120, 70, 90};

struct Launch {
  int current_gpu;
  int loaded_on_gpu;
  const void* stream;
  bool pdl;
  unsigned shared_bytes;
};

struct State {
  /// Ten times the newest PTX version that it takes.
  int newest_ptx = 90;
  /// A cubin is refused unless it was made under the same value.
  char cubin_format = 'A';
  bool refuses_ptx = false;
  /// What loading a cubin gives.
  int load_error = 0;
  std::vector<std::string> assembled;
  std::vector<Launch> launches;
  int peer_connections = 0;
  int allocations = 0;
  int synchronisations = 0;
};

State& state();

}  // namespace stand_in
