// Where compiled code comes from: this process's memory, the disk, or the compiler.
#pragma once

#include <functional>

#include "runtime/backend.h"
#include "runtime/cache/entry.h"
#include "runtime/once_map.h"

namespace kiln {

/// Calls `use` on the recipe's entry, which no other thread has meanwhile. If `use` returns true it
/// has changed the entry, which is then stored again.
void with_code(const Recipe& recipe, const std::function<bool(Entry&)>& use);

struct Loaded {
  std::shared_ptr<const Executable> executable;
  bool changed_entry = false;
};

/// The code that one device has loaded. Kernels with equal traces share it.
class LoadedCode {
 public:
  std::shared_ptr<const Executable> get(const Recipe& recipe,
                                        const std::function<Loaded(Entry&)>& load);

 private:
  OnceMap<std::string, std::shared_ptr<const Executable>, 256> executables_;
};

}  // namespace kiln
