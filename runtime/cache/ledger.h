#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/cache/files.h"

namespace kiln {

/// A small file in a cache directory that says how many bytes the directory holds at most, so that
/// a write need not count them. In a `Ledger`'s scope, other writers wait.
///
/// Nothing depends on it but speed and the exactness of the cap. If it cannot be opened, or another
/// process keeps it for long, or the disk has no locks, the work goes on without.
class Ledger {
 public:
  static constexpr std::size_t file_bytes = 21;

  explicit Ledger(const std::string& directory);
  ~Ledger();
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  /// Returns nothing if the files have to be counted again.
  std::optional<std::uint64_t> read() const;
  void write(std::uint64_t bytes) const;
  void erase() const;

 private:
  std::string path_;
  Descriptor file_;
};

}  // namespace kiln
