#pragma once

#include <kiln/kernel.h>

#include "dsl/private_api.h"

namespace kiln {

/// `find_kernel` asks each source first. Define one at namespace scope, in the library itself.
struct KernelSource {
  /// Gives a kernel that is made when it is needed, or null. It may also throw, to say why a name
  /// that it knows is no kernel's.
  using Find = const Kernel* (*)(std::string_view name);

  explicit KernelSource(Find find);

  Find find;
};

/// The kernel of that name that was defined last; null if there is none.
KILN_PRIVATE_API const Kernel* find_defined_kernel(std::string_view name);

/// As `all_kernels`, but in the order of their definition, and with all that share a name.
KILN_PRIVATE_API std::vector<const Kernel*> defined_kernels();

/// Whether `pattern`, in which `*` stands for any text, is a kernel's name or a part of it that
/// ends before a dot.
KILN_PRIVATE_API bool names_kernel(const std::string& pattern, const std::string& name);

}  // namespace kiln
