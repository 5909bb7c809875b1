// The file of `KILN_RECORD`: a line of JSON for each variant that has been used.
#pragma once

#include <string>
#include <vector>

#include "dsl/private_api.h"
#include "runtime/cache/entry.h"

namespace kiln {

/// Adds the variant to `Settings::record_file`, if that is set and does not have it yet.
void record_variant(const NamedVariant& variant);

/// Whether the path is that of a record, which may be empty.
KILN_PRIVATE_API bool is_record(const std::string& path);

/// A process that is killed may leave a line cut short. This warns of such a line, and reads the
/// rest.
KILN_PRIVATE_API std::vector<NamedVariant> read_record(const std::string& path);

}  // namespace kiln
