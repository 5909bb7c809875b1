// Where compiled code comes from: this process's memory, the disk, or the compiler.
#pragma once

#include <functional>

#include "dsl/private_api.h"
#include "runtime/cache/entry.h"
#include "runtime/devices/backend.h"
#include "runtime/support/once_map.h"

namespace kiln {

/// All of the recipe's entry that is known before compiling, which includes its key.
KILN_PRIVATE_API EntryInfo describe(const Recipe& recipe);

/// Whether the entry is in memory or on disk.
bool is_cached(const EntryInfo& info);

/// Runs the compiler, whatever is cached.
KILN_PRIVATE_API Entry compile_entry(const Recipe& recipe);

/// Throws the `CacheMiss` that names a variant, says why it cannot be made here, and gives the
/// command that makes it beforehand.
[[noreturn]] void refuse_to_compile(const NamedVariant& variant, std::string_view problem);

/// Calls `use` with exclusive access to an entry. If `use` returns true it has changed the entry,
/// which is then stored again. Without a recipe, the entry has to be cached.
KILN_PRIVATE_API void with_code(const EntryInfo& info, const Recipe* recipe,
                                const std::function<bool(Entry&)>& use);

struct Loaded {
  std::shared_ptr<const Executable> executable;
  bool changed_entry = false;
};

/// The code that one device has loaded. Kernels with equal traces share it.
class LoadedCode {
 public:
  std::shared_ptr<const Executable> get(const EntryInfo& info, const Recipe* recipe,
                                        const std::function<Loaded(Entry&)>& load);

 private:
  OnceMap<std::string, std::shared_ptr<const Executable>, 256> executables_;
};

}  // namespace kiln
