#include <kiln/variant.h>

#include <array>

#include "dsl/format.h"

namespace kiln {
namespace {

constexpr std::array<std::string_view, 3> alignment_names{"full", "pointers", "none"};

}  // namespace

std::string_view to_string(Alignment alignment) {
  return alignment_names[static_cast<std::size_t>(alignment)];
}

Alignment parse_alignment(std::string_view name) {
  for (const Alignment alignment : {Alignment::full, Alignment::pointers, Alignment::none}) {
    if (to_string(alignment) == name) return alignment;
  }
  refuse("alignment", "'{}' is not an alignment; the alignments are {}", name,
         fmt::join(alignment_names, ", "));
}

}  // namespace kiln
