// A cache directory, which any number of processes share.
//
// Readers take no lock: a file appears whole, by a rename, and its time of modification is that of
// its last use. Writers take turns through a `Ledger`.
#pragma once

#include <span>
#include <string_view>

#include "dsl/private_api.h"
#include "runtime/cache/source.h"

namespace kiln {

class KILN_PRIVATE_API CacheDirectory : public Source {
 public:
  /// The directory need not exist. Throws if the path is empty, as it is when there is no home
  /// directory.
  explicit CacheDirectory(std::string path);

  std::vector<StoredFile> files() const override;
  std::optional<std::string> read(const std::string& name) const override;
  std::optional<std::string> read_start(const std::string& name, std::size_t bytes) const override;
  /// Throws if anyone may write to the directory.
  void check_trust() const override;

  /// Marks a file as used now, if that is allowed.
  void touch(const std::string& name) const;

  /// Adds or replaces a file, and makes room for it under `max_bytes`. Throws if it cannot.
  void write(const std::string& name, std::string_view bytes, std::uint64_t max_bytes) const;

  /// A full cache is cut down to this size, so that it is not counted again at every write.
  static std::uint64_t retained_bytes(std::uint64_t max_bytes);

  /// Removes those of the files that still exist. It waits for any writer, so `files` may include
  /// leftovers.
  void remove(std::span<const StoredFile> files) const;

  /// Returns the least recently used files that must go for the rest to fit in `max_bytes`. Files
  /// of another format version are neither chosen nor counted.
  std::vector<StoredFile> excess(std::vector<StoredFile> files, std::uint64_t max_bytes) const;

 private:
  std::string path_of(const std::string& name) const { return path() + "/" + name; }
  bool holds_other_version(const std::string& name) const;
  void unlink_all(std::span<const StoredFile> files) const;
};

KILN_PRIVATE_API std::uint64_t total_bytes(std::span<const StoredFile> files);

}  // namespace kiln
