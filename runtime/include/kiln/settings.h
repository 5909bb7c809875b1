/// @file
/// Process-wide settings and counters.
#pragma once

#include <kiln/device.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// What Kiln logs to standard error.
enum class LogLevel : std::uint8_t {
  off,  ///< Nothing is logged.
  on,   ///< Each disk hit, miss, compile and tuning run is logged.
  all,  ///< Each launch whose code is in memory is logged too.
};

/// Process-wide settings. Each starts from the environment variable that its description names.
///
///     Settings changed = settings();
///     changed.pdl = false;
///     configure(changed);
struct Settings {
  /// The default device (`KILN_DEVICE`).
  std::optional<Device> device;
  /// Whether launches use programmatic dependent launch on sm_90 and later (`KILN_PDL`).
  bool pdl = true;
  /// Whether a product whose only use is an addition may be fused with it (`KILN_FMA`).
  bool fuse_multiply_add = true;
  /// Whether compiled code maps to C++ lines, for Nsight and compute-sanitizer (`KILN_LINEINFO`).
  bool line_info = false;
  /// The kernels whose launches are replayed on the interpreter and compared (`KILN_DEBUG`,
  /// separated by commas). In a name, `*` matches any text.
  std::vector<std::string> debug;

  /// Whether compiled kernels are kept on disk (`KILN_CACHE`).
  bool disk_cache = true;
  /// Where compiled kernels are kept (`KILN_CACHE_DIR`). The default is `kiln` under the XDG cache
  /// directory, or empty if there is no home directory.
  std::string cache_directory;
  /// The most bytes that the cache directory may hold (`KILN_CACHE_MAX_SIZE`). The least recently
  /// used entries are evicted first.
  std::uint64_t cache_max_size = std::uint64_t{1} << 30;
  /// Bundles and directories that are read in place (`KILN_CACHE_SOURCES`, separated by colons).
  std::vector<std::string> cache_sources;
  /// Whether a compile or a tuning run is an error (`KILN_CACHE_FROZEN`).
  bool frozen = false;
  /// Whether kernels are autotuned (`KILN_AUTOTUNE`). If it is off, each takes its default, even if
  /// a tuning result is cached.
  bool autotune = true;
  /// A file that gets a line for each variant used, for `kiln cache warm --from` (`KILN_RECORD`).
  std::string record_file;
  /// What is logged to standard error (`KILN_LOG`).
  LogLevel log = LogLevel::off;
  /// The newest architecture to compile for (`KILN_MAX_ARCH`, as in "sm_80"). It lets a newer GPU
  /// test an older one's code. It is read when a GPU is first used.
  std::optional<int> max_capability;
  /// Whether a row of `linear` or `matmul` has the same bits for any number of rows
  /// (`KILN_BATCH_INVARIANT`). The operators that reduce rows are always batch-invariant.
  bool batch_invariant = false;
  /// Whether formulas and operators specialise to a call's shapes (`KILN_SPECIALISE`). If it is
  /// off, they run their generic variants. A few of those serve all shapes, but they are slower.
  bool specialise = true;
  /// The architecture to rehearse for (`KILN_REHEARSE`, as in "sm_90"). The default device is then
  /// `meta`, whose launches write the variants that such a GPU would need to `record_file`. Set it
  /// before the first launch.
  std::optional<int> rehearsed_capability = std::nullopt;
  /// Whether variants are loaded and compiled on another thread (`KILN_COMPILE_IN_BACKGROUND`). A
  /// launch runs a generic variant until its own is in memory.
  bool compile_in_background = false;
  /// The instruction set level of CPU code (`KILN_CPU_TARGET`, as in "x86-64-v3"). A newer
  /// processor then runs the code of that level. Set it before the first launch.
  std::string cpu_target = {};
};

/// Returns the current settings. Throws if an environment variable has an invalid value.
const Settings& settings();
/// Replaces the settings for all threads.
void configure(const Settings& settings);

/// Parses a number of bytes such as "4096", "500M", "500mb" or "1.5 GiB". Every unit is a power of
/// 1024.
std::uint64_t parse_size(std::string_view text);
/// Parses a duration such as "90s", "15m", "12h", "30 days" or "2w".
std::chrono::seconds parse_age(std::string_view text);

/// Counts of what this process has done so far.
struct Stats {
  std::uint64_t traces = 0;     ///< How often a kernel was traced.
  std::uint64_t compiles = 0;   ///< How many variants were compiled.
  std::uint64_t disk_hits = 0;  ///< How often the disk cache had what was needed.
  /// How often the candidates of an autotuned kernel were timed.
  std::uint64_t tunings = 0;
  /// How often a generic variant, or another that assumes less, ran in place of a launch's own.
  std::uint64_t fallbacks = 0;
};

/// Returns the current counts.
Stats stats();

}  // namespace kiln
#pragma GCC visibility pop
