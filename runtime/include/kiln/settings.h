#pragma once

#include <kiln/device.h>

#include <cstdint>
#include <optional>
#include <string>

namespace kiln {

/// Process-wide settings. Each starts from the environment variable named beside it.
struct Settings {
  /// KILN_DEVICE: the default device.
  std::optional<Device> device;
  /// KILN_PDL: programmatic dependent launch on sm_90 and later.
  bool pdl = true;
  /// KILN_FMA: whether a product that is only added may be fused with the sum.
  bool fuse_multiply_add = true;
  /// KILN_LINEINFO: map compiled code to C++ lines, for Nsight and compute-sanitizer.
  bool line_info = false;

  /// KILN_CACHE: whether compiled kernels are kept on disk.
  bool disk_cache = true;
  /// KILN_CACHE_DIR, or `kiln` under the XDG cache directory. Empty if there is no home directory.
  std::string cache_directory;
};

/// Throws if an environment variable cannot be read.
const Settings& settings();
/// Replaces the settings, for all threads.
void configure(const Settings& settings);

/// What this process has done so far.
struct Stats {
  std::uint64_t traces = 0;
  std::uint64_t compiles = 0;
  std::uint64_t disk_hits = 0;
};

Stats stats();

}  // namespace kiln
