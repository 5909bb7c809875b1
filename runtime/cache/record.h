// The file of `KILN_RECORD`: a line of JSON for each variant that has been used.
#pragma once

#include <string>
#include <vector>

#include "runtime/cache/entry.h"

namespace kiln {

/// Adds the variant to `Settings::record_file`, if that is set and does not have it yet.
void record_variant(const NamedVariant& variant);

/// Whether the path is that of a record, which may be empty.
bool is_record(const std::string& path);

/// Warns of a line that is cut short, as a process leaves it that is killed, and goes on.
std::vector<NamedVariant> read_record(const std::string& path);

}  // namespace kiln
