// The subcommands of `kiln cache`, and what their command lines give them.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace kiln::cli {

struct CacheOptions {
  /// `--dir`.
  std::optional<std::string> place;
  bool json = false;

  // Which entries, or for `warm` which variants.
  std::vector<std::string> kernels;
  std::vector<std::string> load;
  std::vector<std::string> dtypes;
  std::vector<std::string> constants;
  std::vector<std::string> architectures;
  std::vector<std::string> keys;
  std::string kind;
  bool stale = false;

  std::string sort = "used";
  bool reverse = false;
  bool ptx = false;
  bool fix = false;
  bool dry_run = false;
  std::optional<std::string> max_size;
  std::optional<std::string> older_than;
  std::string bundle;

  std::vector<std::string> from;
  std::vector<int> num_warps;
  std::optional<std::string> ptxas;
};

// looking.cpp
void cache_path(const CacheOptions& options);
void cache_stats(const CacheOptions& options);
void cache_list(const CacheOptions& options);
void cache_show(const CacheOptions& options);
void cache_diff(const CacheOptions& options);

// cleaning.cpp
void cache_verify(const CacheOptions& options);
void cache_rm(const CacheOptions& options);
void cache_prune(const CacheOptions& options);
void cache_clear(const CacheOptions& options);

// bundles.cpp
void cache_export(const CacheOptions& options);
void cache_import(const CacheOptions& options);

// warm.cpp
void cache_warm(const CacheOptions& options);

}  // namespace kiln::cli
