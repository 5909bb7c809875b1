// Variants, entries and tuning results as JSON: in their files, in records and in listings.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "dsl/private_api.h"
#include "runtime/cache/entry.h"
#include "runtime/cache/tuning_result.h"

namespace kiln {

using Json = nlohmann::ordered_json;

KILN_PRIVATE_API Json to_json(const NamedValues& values);
KILN_PRIVATE_API Json to_json(const NamedVariant& variant);
KILN_PRIVATE_API Json to_json(const EntryInfo& info);
KILN_PRIVATE_API Json to_json(const TuningResult& result);
/// On one line, unless `indent` is given. Text that is not UTF-8 is repaired.
KILN_PRIVATE_API std::string dump(const Json& json, int indent = -1);

/// These two throw a `Json::exception` for a field that is missing or of another type.
KILN_PRIVATE_API EntryInfo read_info(const Json& json);
TuningResult read_tuning(const Json& json);
/// Reads a line that `KILN_RECORD` wrote.
KILN_PRIVATE_API NamedVariant parse_variant(std::string_view line);

}  // namespace kiln
