// Entries and tuning results as checksummed files. docs/formats.md describes the bytes.
#pragma once

#include <kiln/error.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "dsl/private_api.h"
#include "runtime/cache/entry.h"
#include "runtime/cache/tuning_result.h"

namespace kiln {

inline constexpr std::uint64_t max_file_bytes = std::uint64_t{256} << 20;

enum class FileKind : std::uint8_t {
  entry,
  tuning,
  leftover,  ///< What a writer leaves if it is killed.
};

/// Returns nothing if Kiln gives no file that name.
std::optional<FileKind> kind_of_file(std::string_view name);
KILN_PRIVATE_API std::string file_name(const EntryInfo& info);
KILN_PRIVATE_API std::string file_name(const TuningResult& result);

/// A file in a format version that this release does not read. It is not damaged.
class OtherVersion : public Error {
 public:
  using Error::Error;
};

using FileContents = std::variant<Entry, TuningResult>;

KILN_PRIVATE_API std::string serialize(const Entry& entry);
KILN_PRIVATE_API std::string serialize(const TuningResult& result);

/// Throws `OtherVersion`, or an `Error` that says how the file is damaged.
KILN_PRIVATE_API FileContents parse_file(std::string_view name, std::string_view bytes);

/// Whether `start` is enough of a file for `parse_header`.
bool holds_header(std::string_view start);
/// Like `parse_file`, but it leaves out an entry's code, and does not test the checksum.
KILN_PRIVATE_API FileContents parse_header(std::string_view name, std::string_view start,
                                           std::uint64_t file_bytes);
/// Returns whether a file that begins with `start` is of another format version.
bool is_other_version(std::string_view start);

}  // namespace kiln
