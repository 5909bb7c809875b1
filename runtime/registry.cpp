// Kernels and formulas by name. A name with a dot, such as "gelu.backward.strided", is that of a
// kernel which Kiln makes when it is needed. It can be found, but is not listed.
#include <fnmatch.h>
#include <kiln/kernel.h>
#include <kiln/operator.h>

#include <map>

#include "dsl/format.h"
#include "runtime/formula/state.h"
#include "runtime/kernel_state.h"
#include "runtime/roster.h"

namespace kiln {
namespace {

const Kernel* find_or_null(std::string_view name) {
  if (const std::size_t dot = name.rfind('.'); dot != std::string_view::npos) {
    const Kernel* whole = find_or_null(name.substr(0, dot));
    if (whole != nullptr && whole->state().formula != nullptr)
      return whole->state().formula->state().find_part(name.substr(dot + 1));
  }
  return Roster<Kernel>::with_all([&](const auto& kernels) {
    const auto found = std::ranges::find(kernels.rbegin(), kernels.rend(), name, &Kernel::name);
    return found == kernels.rend() ? nullptr : *found;
  });
}

}  // namespace

bool names_kernel(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
}

std::vector<const Kernel*> all_kernels() {
  std::map<std::string, const Kernel*> by_name;
  Roster<Kernel>::with_all([&](const auto& all) {
    for (const Kernel* kernel : all) {
      if (kernel->name().find('.') == std::string::npos) by_name[kernel->name()] = kernel;
    }
  });
  std::vector<const Kernel*> kernels;
  kernels.reserve(by_name.size());
  for (const auto& [name, kernel] : by_name) kernels.push_back(kernel);
  return kernels;
}

const Kernel& find_kernel(std::string_view name) {
  if (const Kernel* kernel = find_or_null(name)) return *kernel;
  for (const RegisteredOperator* registered : registered_operators()) {
    if (registered->describe().name != name) continue;
    refuse(
        "name",
        "'{}' is an operator, whose calls choose their kernels; KILN_RECORD=FILE records those of "
        "a run, and `kiln cache warm --from FILE` compiles them",
        name);
  }
  std::vector<std::string_view> names;
  for (const Kernel* kernel : all_kernels()) names.emplace_back(kernel->name());
  refuse("name", "there is no kernel named '{}'; the kernels are {}", name, fmt::join(names, ", "));
}

std::vector<const Formula*> all_formulas() {
  std::vector<const Formula*> formulas;
  for (const Kernel* kernel : all_kernels()) {
    if (kernel->state().formula != nullptr) formulas.push_back(kernel->state().formula);
  }
  return formulas;
}

const Formula& find_formula(std::string_view name) {
  const Formula* formula = find_kernel(name).state().formula;
  if (formula == nullptr)
    refuse("name", "'{}' is a block-style kernel, not a KILN_ELEMENTWISE formula", name);
  return *formula;
}

}  // namespace kiln
