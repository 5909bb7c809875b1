/// @file
/// Control of the kernel cache, so that a program can start without compiling.
///
/// docs/cache.md tells how to make a bundle.
#pragma once

#include <kiln/device.h>
#include <kiln/error.h>

#include <cstddef>
#include <string>

#pragma GCC visibility push(default)
namespace kiln {

/// Code or a tuning result is not cached, and cannot be made because the cache is frozen or the
/// compiler library is absent. The message names what is missing, and tells how to make it ahead of
/// time.
class CacheMiss : public Error {
 public:
  using Error::Error;
};

/// Functions that preload and freeze the cache of compiled kernels.
namespace cache {

/// The numbers of entries that `preload` found.
struct Preloaded {
  std::size_t loaded = 0;  ///< The entries that were loaded.
  std::size_t stale = 0;  ///< The entries from another build of the compiler, which cannot be used.
  std::size_t for_other_targets = 0;  ///< The entries for other targets than the device's.
};

/// Adds a bundle or a directory to `Settings::cache_sources`, and loads its code for `device` now.
/// If the path cannot be read, it throws and changes nothing.
///
///     cache::preload(bundle_path);
///     cache::freeze();
Preloaded preload(const std::string& path, Device device = default_device());

/// Sets `Settings::frozen`, so that nothing more is compiled or tuned. A launch whose variant is
/// missing then runs a generic one if that is cached, and otherwise throws `CacheMiss`.
void freeze();

/// Waits until the variants of all launches so far are ready, when
/// `Settings::compile_in_background` is on. Call it before you capture a graph, because a graph
/// keeps the variants that it was captured with.
void wait_for_compiles();

}  // namespace cache
}  // namespace kiln
#pragma GCC visibility pop
