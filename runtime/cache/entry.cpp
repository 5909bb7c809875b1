#include "runtime/cache/entry.h"

#include <algorithm>

#include "compiler/interface.h"
#include "dsl/format.h"
#include "runtime/cache/hash.h"

namespace kiln {
namespace {

void compare(const NamedValues& first, const NamedValues& second, std::vector<Difference>& found) {
  for (const auto& [name, value] : first) {
    const std::string other = value_of(second, name).value_or("-");
    if (other != value) found.push_back({name, value, other});
  }
  for (const auto& [name, value] : second) {
    if (!value_of(first, name)) found.push_back({name, "-", value});
  }
}

}  // namespace

std::string NamedVariant::to_string() const {
  return fmt::format("{}({}) for {}, alignment {}, {} warps", kernel, join(dtypes + constants),
                     target, kiln::to_string(alignment), num_warps);
}

std::string EntryInfo::key() const {
  // Entries from before there were index forms are wide, and keep their keys.
  return digest(fmt::format("{}\n{}\n{}\n{}\n{} {} {}\n{}{}", kernel, trace_hash, target,
                            kiln::to_string(alignment), num_warps, fuse_multiply_add, line_info,
                            build_id, indices == IndexForm::wide ? "" : kiln::to_string(indices)));
}

bool EntryInfo::is_stale() const { return build_id != compiler_build_id; }

std::vector<Difference> differences(const EntryInfo& first, const EntryInfo& second) {
  const auto source = [](const EntryInfo& info) {
    return NamedValues{{"kernel", info.kernel}} + info.dtypes + info.constants +
           NamedValues{{"line info", info.line_info ? "on" : "off"}};
  };
  const auto options = [](const EntryInfo& info) {
    return NamedValues{{"target", info.target},
                       {"alignment", std::string(to_string(info.alignment))},
                       {"indices", std::string(to_string(info.indices))},
                       {"warps", std::to_string(info.num_warps)},
                       {"multiply-add fusion", info.fuse_multiply_add ? "on" : "off"},
                       {"compiler build", info.build_id}};
  };
  std::vector<Difference> found;
  compare(source(first), source(second), found);
  if (found.empty() && first.trace_hash != second.trace_hash) {
    found.push_back({"kernel's body", first.trace_hash.substr(0, short_key_length),
                     second.trace_hash.substr(0, short_key_length)});
  }
  compare(options(first), options(second), found);
  return found;
}

}  // namespace kiln
