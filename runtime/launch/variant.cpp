#include <kiln/variant.h>

#include <array>

#include "dsl/format.h"

namespace kiln {
namespace {

constexpr std::array<std::string_view, 3> alignment_names{"full", "pointers", "none"};
constexpr std::array<std::string_view, 3> index_form_names{"regular", "narrow", "wide"};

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

std::string_view to_string(IndexForm form) {
  return index_form_names[static_cast<std::size_t>(form)];
}

IndexForm parse_index_form(std::string_view name) {
  for (const IndexForm form : {IndexForm::regular, IndexForm::narrow, IndexForm::wide}) {
    if (to_string(form) == name) return form;
  }
  refuse("indices", "'{}' is not an index form; the forms are {}", name,
         fmt::join(index_form_names, ", "));
}

}  // namespace kiln
