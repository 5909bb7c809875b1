#include "runtime/devices/architecture.h"

#include <kiln/device.h>

#include <charconv>

#include "dsl/text.h"

namespace kiln {

std::optional<int> parse_capability(std::string_view text) {
  std::string word = lower_case(trimmed(text));
  for (const std::string_view prefix : {"compute", "sm", "_", "-"}) {
    if (word.starts_with(prefix)) word.erase(0, prefix.size());
  }
  // Kiln itself decides whether a kernel needs the instructions of one chip or family.
  for (const std::string_view suffix : {"+ptx", "-real", "-virtual", "a", "f"}) {
    if (word.ends_with(suffix)) word.resize(word.size() - suffix.size());
  }
  if (word.size() > 2 && word[word.size() - 2] == '.') word.erase(word.size() - 2, 1);
  int capability = 0;
  const char* end = word.data() + word.size();
  const bool is_number = std::from_chars(word.data(), end, capability).ptr == end;
  return is_number && capability >= 10 && capability < 1000 ? std::optional(capability)
                                                            : std::nullopt;
}

std::string canonical_target(std::string_view text) {
  if (const std::optional<int> capability = parse_capability(text))
    return "sm_" + std::to_string(*capability);
  return lower_case(trimmed(text)) == "cpu" ? Device::cpu().target() : std::string(text);
}

}  // namespace kiln
