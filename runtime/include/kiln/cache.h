// Starting with no compile. docs/cache.md tells how to make a bundle.
#pragma once

#include <kiln/device.h>
#include <kiln/error.h>

#include <cstddef>
#include <string>

namespace kiln {

/// Code or a tuning result is not cached and cannot be made here, because the cache is frozen or
/// the compiler library is absent. The message names it, and tells how to make it beforehand.
class CacheMiss : public Error {
 public:
  using Error::Error;
};

namespace cache {

/// How many entries `preload` found of each sort.
struct Preloaded {
  std::size_t loaded = 0;
  /// From another compiler build, and so of no use.
  std::size_t stale = 0;
  std::size_t for_other_targets = 0;
};

/// Adds a bundle or a directory to `Settings::cache_sources`, and loads its code for `device` now.
/// Throws, and changes nothing, if it cannot be read.
Preloaded preload(const std::string& path, Device device = default_device());

/// Sets `Settings::frozen`: from now on nothing is compiled or tuned. A launch whose variant is
/// missing runs a generic one if that is cached, and otherwise throws `CacheMiss`.
void freeze();

/// With `Settings::compile_in_background`, returns once the variants of all launches so far are
/// ready. Call it before you capture a graph, which keeps the variants that it was captured with.
void wait_for_compiles();

}  // namespace cache
}  // namespace kiln
