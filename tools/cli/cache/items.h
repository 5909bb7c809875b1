// Finding what the command line means in a cache, and showing it.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/cache/descriptions.h"
#include "runtime/cache/directory.h"
#include "tools/cli/cache/options.h"

namespace kiln::cli {

/// The directory or bundle to read.
std::unique_ptr<Source> source_of(const CacheOptions& options);
/// The directory to change.
CacheDirectory directory_of(const CacheOptions& options);

/// Returns the items that pass the filters.
std::vector<Item> select(std::vector<Item> items, const CacheOptions& options);
bool has_filters(const CacheOptions& options);
/// Whether a kernel's name fits one of the patterns, or there are none.
bool is_named(const std::string& kernel, const std::vector<std::string>& patterns);
/// Throws unless exactly one key starts with `prefix`.
const Item& find_key(const std::vector<Item>& items, const std::string& prefix);

/// What entries and tuning results have in common. It is empty for a file that cannot be read.
struct Subject {
  explicit Subject(const Item& item);

  std::string kernel;
  NamedValues dtypes;
  /// For a tuning result, these include the constants of the winning candidate.
  NamedValues constants;
  std::string target;
};

std::string_view to_string(Item::State state);
/// For example "5 min ago".
std::string last_use_of(const StoredFile& file);
Json describe(const Item& item);
void print_items(std::span<const Item> items);
void print_json(const Json& json);

/// For example "3 entries and 1 tuning result (12.0 KiB)".
std::string summarize(std::span<const StoredFile> files);
/// Returns the same counts as the JSON fields "entries", "tunings", "leftovers" and "bytes".
Json count_files(std::span<const StoredFile> files);

}  // namespace kiln::cli
