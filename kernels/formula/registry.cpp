// Formulas by name, and their kernels by names such as "gelu.backward.strided".
#include "runtime/launch/registry.h"

#include <kiln/operator.h>

#include "kernels/formula/state.h"
#include "runtime/support/roster.h"

namespace kiln {
namespace {

const Kernel* find_part(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return nullptr;
  const Kernel* whole = find_part(name.substr(0, dot));
  const Formula* formula =
      formula_of(whole != nullptr ? whole : find_defined_kernel(name.substr(0, dot)));
  return formula != nullptr ? formula->state().find_part(name.substr(dot + 1)) : nullptr;
}

const KernelSource formula_kernels([](std::string_view name) -> const Kernel* {
  if (const Kernel* part = find_part(name)) return part;
  if (find_defined_kernel(name) != nullptr) return nullptr;
  for (const RegisteredOperator* registered : registered_operators()) {
    if (registered->describe().name != name) continue;
    refuse("name",
           "'{0}' is an operator, whose calls choose their kernels; `kiln cache warm {0}` compiles "
           "its generic ones, and KILN_RECORD=FILE records those of a run",
           name);
  }
  return nullptr;
});

}  // namespace

const Formula* formula_of(const Kernel* kernel) {
  return Roster<Formula>::with_all([&](const auto& formulas) {
    const auto found = std::ranges::find_if(
        formulas, [&](const Formula* formula) { return &formula->kernel() == kernel; });
    return found == formulas.end() ? nullptr : *found;
  });
}

std::vector<const Formula*> all_formulas() {
  std::vector<const Formula*> formulas;
  for (const Kernel* kernel : all_kernels()) {
    if (const Formula* formula = formula_of(kernel)) formulas.push_back(formula);
  }
  return formulas;
}

const Formula& find_formula(std::string_view name) {
  const Formula* formula = formula_of(&find_kernel(name));
  if (formula == nullptr) refuse("name", "'{}' is a block-style kernel, not a formula", name);
  return *formula;
}

}  // namespace kiln
