// Kernels by name. A name with a dot, such as "gelu.backward.strided", is that of a
// kernel which Kiln makes when it is needed. It can be found, but is not listed.
#include "runtime/launch/registry.h"

#include <fnmatch.h>

#include <map>

#include "dsl/format.h"
#include "runtime/support/roster.h"

namespace kiln {

KernelSource::KernelSource(Find find) : find(find) { Roster<KernelSource>::add(this); }

const Kernel* find_defined_kernel(std::string_view name) {
  return Roster<Kernel>::with_all([&](const auto& kernels) {
    const auto found = std::ranges::find(kernels.rbegin(), kernels.rend(), name, &Kernel::name);
    return found == kernels.rend() ? nullptr : *found;
  });
}

bool names_kernel(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
}

std::vector<const Kernel*> defined_kernels() {
  return Roster<Kernel>::with_all([](std::vector<const Kernel*> all) {
    std::erase_if(
        all, [](const Kernel* kernel) { return kernel->name().find('.') != std::string::npos; });
    return all;
  });
}

std::vector<const Kernel*> all_kernels() {
  std::map<std::string, const Kernel*> by_name;
  for (const Kernel* kernel : defined_kernels()) by_name[kernel->name()] = kernel;
  std::vector<const Kernel*> kernels;
  kernels.reserve(by_name.size());
  for (const auto& [name, kernel] : by_name) kernels.push_back(kernel);
  return kernels;
}

const Kernel& find_kernel(std::string_view name) {
  for (const KernelSource* source : Roster<KernelSource>::with_all(std::identity())) {
    if (const Kernel* kernel = source->find(name)) return *kernel;
  }
  if (const Kernel* kernel = find_defined_kernel(name)) return *kernel;
  std::vector<std::string_view> names;
  for (const Kernel* kernel : all_kernels()) names.emplace_back(kernel->name());
  refuse("name", "there is no kernel named '{}'; the kernels are {}", name, fmt::join(names, ", "));
}

}  // namespace kiln
