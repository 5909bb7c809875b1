// Which variants `warm` builds.
#pragma once

#include <kiln/kernel.h>

#include <map>
#include <set>
#include <string>

#include "runtime/cache/entry.h"
#include "runtime/devices/backend.h"
#include "tools/cli/cache/options.h"

namespace kiln::cli {

struct WarmPlan {
  explicit WarmPlan(const CacheOptions& options);
  /// The generic twins of these variants. `skipped` then names the kernels that are not loaded.
  explicit WarmPlan(const std::vector<NamedVariant>& variants);

  /// Adds the variant in each index form, unless it names one.
  void add(const Kernel& kernel, const Variant& variant);
  /// Adds the generic variants that can stand in for one of a formula's kernels.
  void add_twins(const Kernel& kernel, const Variant& variant);
  /// With no `targets`, each variant keeps the one that it was recorded with.
  void add_recorded(const std::string& path, const CacheOptions& options,
                    const std::vector<const Kernel*>& loaded,
                    const std::vector<std::string>& targets);

  /// The key is the file name of the recipe's cache entry.
  std::map<std::string, Recipe> recipes;
  /// Why a variant that was asked for cannot be built.
  std::set<std::string> failures;
  /// Why a variant that nobody named cannot be built, such as a preset that does not fit.
  std::set<std::string> skipped;
};

}  // namespace kiln::cli
