// A place that holds entries and tuning results: a directory or a bundle.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dsl/private_api.h"
#include "runtime/cache/formats.h"
#include "runtime/cache/hash.h"

namespace kiln {

struct StoredFile {
  std::string name;
  FileKind kind;
  std::uint64_t bytes;
  std::chrono::system_clock::time_point last_use;

  std::string key() const { return name.substr(0, digest_length); }
};

/// A file, and what reading it found.
struct Item : StoredFile {
  enum class State : std::uint8_t { ok, stale, damaged, other_version, unreadable };

  State state = State::ok;
  /// Unless the file is ok or stale, this is empty and `problem` says why.
  std::optional<FileContents> contents = std::nullopt;
  std::string problem = {};

  const Entry* entry() const { return contents ? std::get_if<Entry>(&*contents) : nullptr; }
  const TuningResult* tuning() const {
    return contents ? std::get_if<TuningResult>(&*contents) : nullptr;
  }
};

class KILN_PRIVATE_API Source {
 public:
  /// How much of each file is read. Only `checksum` finds all damage. Neither keeps any code.
  enum class Depth : std::uint8_t { header, checksum };

  virtual ~Source() = default;

  /// Opens a directory or a bundle. Throws if there is none, or if it is a bad bundle.
  static std::unique_ptr<Source> open(const std::string& path);

  const std::string& path() const { return path_; }

  /// Lists the files that are Kiln's, in no particular order.
  virtual std::vector<StoredFile> files() const = 0;
  /// Returns nothing if there is no such file.
  virtual std::optional<std::string> read(const std::string& name) const = 0;
  /// At least the first `bytes` of a file, or all of it.
  virtual std::optional<std::string> read_start(const std::string& name,
                                                std::size_t bytes) const = 0;
  /// Throws if code from here must not be run.
  virtual void check_trust() const {}

  /// The entries and tuning results, in the order of their keys.
  std::vector<Item> items(Depth depth = Depth::header) const;

 protected:
  explicit Source(std::string path) : path_(std::move(path)) {}

 private:
  std::optional<Item> inspect(const StoredFile& file, Depth depth) const;

  std::string path_;
};

}  // namespace kiln
