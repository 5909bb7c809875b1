// Kernels by name.
#include <kiln/kernel.h>

#include <map>
#include <mutex>

#include "dsl/format.h"
#include "runtime/kernel_state.h"

namespace kiln {
namespace {

struct Registry {
  std::mutex mutex;
  /// In the order of their definition.
  std::vector<const Kernel*> kernels;
};

/// Never destroyed, as kernels unregister while the process exits.
Registry& registry() {
  static auto& instance = *new Registry;
  return instance;
}

}  // namespace

void register_kernel(const Kernel& kernel) {
  const std::scoped_lock lock(registry().mutex);
  registry().kernels.push_back(&kernel);
}

void unregister_kernel(const Kernel& kernel) {
  const std::scoped_lock lock(registry().mutex);
  std::erase(registry().kernels, &kernel);
}

std::vector<const Kernel*> all_kernels() {
  const std::scoped_lock lock(registry().mutex);
  std::map<std::string_view, const Kernel*> by_name;
  for (const Kernel* kernel : registry().kernels) by_name[kernel->name()] = kernel;
  std::vector<const Kernel*> kernels;
  kernels.reserve(by_name.size());
  for (const auto& [name, kernel] : by_name) kernels.push_back(kernel);
  return kernels;
}

const Kernel& find_kernel(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Kernel* kernel : all_kernels()) {
    if (kernel->name() == name) return *kernel;
    names.emplace_back(kernel->name());
  }
  fail("there is no kernel named '{}'; the kernels are {}", name, fmt::join(names, ", "));
}

}  // namespace kiln
