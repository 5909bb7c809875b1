// The disk as a running program sees it: the cache directory, and then the read-only sources.
// Nothing here fails a launch. A fault in reading is a miss, and one in writing is one warning.
#pragma once

#include <optional>
#include <string>

#include "dsl/private_api.h"
#include "runtime/cache/source.h"

namespace kiln {

struct Lookup {
  std::optional<FileContents> contents;
  /// After a hit, this says where the contents were found. After a miss, it gives the cause, unless
  /// the file was merely absent.
  std::string remark;
};

KILN_PRIVATE_API Lookup find_on_disk(const std::string& name);
KILN_PRIVATE_API void store_on_disk(const std::string& name, std::string_view bytes);

/// How an entry differs from the most similar one on disk. It reads the header of every file.
std::string compare_with_disk(const EntryInfo& info);

/// One of `Settings::cache_sources`. A bundle is read once, and kept. Throws if it cannot be used.
KILN_PRIVATE_API const Source& open_source(const std::string& path);

}  // namespace kiln
