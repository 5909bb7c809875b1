#pragma once

#include <kiln/device.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// What is reported on standard error.
enum class LogLevel : std::uint8_t {
  off,
  on,   ///< Each disk hit, miss, compile and tuning run.
  all,  ///< Also each launch whose code is in memory.
};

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
  /// KILN_DEBUG, separated by commas: the kernels whose launches are replayed on the interpreter
  /// and compared. `*` stands for any text.
  std::vector<std::string> debug;

  /// KILN_CACHE: whether compiled kernels are kept on disk.
  bool disk_cache = true;
  /// KILN_CACHE_DIR, or `kiln` under the XDG cache directory. Empty if there is no home directory.
  std::string cache_directory;
  /// KILN_CACHE_MAX_SIZE: the bytes that the directory may hold. The least recently used go first.
  std::uint64_t cache_max_size = std::uint64_t{1} << 30;
  /// KILN_CACHE_SOURCES, separated by colons: bundles and directories that are read in place.
  std::vector<std::string> cache_sources;
  /// KILN_CACHE_FROZEN: whether a compile or a tuning run is an error.
  bool frozen = false;
  /// KILN_AUTOTUNE: if off, every autotuned kernel takes its default, whatever is cached.
  bool autotune = true;
  /// KILN_RECORD: a file that gets a line for each variant used, for `kiln cache warm --from`.
  std::string record_file;
  /// KILN_LOG.
  LogLevel log = LogLevel::off;
  /// KILN_MAX_ARCH, as in "sm_80": a newer GPU runs the code of that one, which so can be tested.
  /// It is read when a GPU is first used.
  std::optional<int> max_capability;
  /// KILN_BATCH_INVARIANT: whether a row of `linear` or `matmul` has the same bits for any number
  /// of rows. The operators that reduce rows always have.
  bool batch_invariant = false;
  /// KILN_SPECIALISE: if off, formulas and operators always run their generic variants, a few of
  /// which serve all shapes. They are slower than the specialised ones.
  bool specialise = true;
  /// KILN_REHEARSE, as in "sm_90": the default device is `meta`, whose launches then record the
  /// variants that this GPU would need in `record_file`. Set it before the first launch.
  std::optional<int> rehearsed_capability = std::nullopt;
  /// KILN_COMPILE_IN_BACKGROUND: a launch whose variant is not in memory runs a generic one, while
  /// another thread loads or compiles its own.
  bool compile_in_background = false;
  /// KILN_CPU_TARGET, as in "x86-64-v3": a newer processor runs the code of that level. Set it
  /// before the first launch.
  std::string cpu_target = {};
};

/// Throws if an environment variable cannot be read.
const Settings& settings();
/// Replaces the settings, for all threads.
void configure(const Settings& settings);

/// Bytes, from "4096", "500M", "500mb" or "1.5 GiB". Every unit is a power of 1024.
std::uint64_t parse_size(std::string_view text);
/// Reads "90s", "15m", "12h", "30 days" or "2w".
std::chrono::seconds parse_age(std::string_view text);

/// What this process has done so far.
struct Stats {
  std::uint64_t traces = 0;
  std::uint64_t compiles = 0;
  std::uint64_t disk_hits = 0;
  /// How often the candidates of an autotuned kernel were timed.
  std::uint64_t tunings = 0;
  /// How often a generic variant, or another that assumes less, ran in place of a launch's own.
  std::uint64_t fallbacks = 0;
};

Stats stats();

}  // namespace kiln
