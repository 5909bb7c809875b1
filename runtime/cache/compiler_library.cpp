#include "runtime/cache/compiler_library.h"

#include <dlfcn.h>

#include <filesystem>

#include "dsl/format.h"
#include "runtime/cache/code_cache.h"
#include "runtime/devices/host/float_environment.h"
#include "runtime/support/once_map.h"

namespace kiln {
namespace {

std::string find_library_directory() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&find_library_directory), &self);
  std::error_code ignored;
  return std::filesystem::weakly_canonical(self.dli_fname, ignored).parent_path();
}

/// Found while the library loads, because its name may be relative to the directory of that time.
const std::string own_directory = find_library_directory();

constinit Once<const CompilerInterface*> compiler;

const CompilerInterface& open_compiler() {
  const std::string path = compiler_library_path();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "kiln_compiler_interface") : nullptr;
  if (entry == nullptr) fail("Kiln's compiler library could not be loaded: {}", dlerror());
  const CompilerInterface& interface =
      *reinterpret_cast<decltype(&kiln_compiler_interface)>(entry)();
  if (std::string_view(interface.build_id) != compiler_build_id) {
    fail("{} is from the build {}, but the runtime is from {}; install both together", path,
         interface.build_id, compiler_build_id);
  }
  return interface;
}

Assumptions assumptions_of(const Variant& variant) {
  return {variant.alignment != Alignment::none, variant.alignment == Alignment::full,
          variant.indices != IndexForm::wide, variant.indices == IndexForm::regular};
}

}  // namespace

std::string library_directory() { return own_directory; }

std::string compiler_library_path() { return library_directory() + "/libkiln_compiler.so"; }

const CompilerInterface& compiler_library() {
  return *compiler.get([] { return &open_compiler(); });
}

CompileResult run_compiler(const Recipe& recipe, CompileRequest::Output output) {
  const Variant& variant = recipe.variant;
  const ForkGuard guard;
  const DefaultFloatEnvironment environment;  // LLVM folds maths functions by calling the host's.
  CompileResult result = compiler_library().compile(
      {recipe.trace.get(), variant.target, assumptions_of(variant), variant.num_warps.value_or(0),
       variant.fuse_multiply_add, variant.line_info, output});
  if (result.error.empty()) return result;
  if (result.blame == CompileResult::Blame::kernel)
    throw KernelError(recipe.definition.name, result.error);
  if (result.blame == CompileResult::Blame::target) throw ArgumentError("target", result.error);
  fail<InternalError>("{}\nThe compiler's build is {}, and the variant is {}.", result.error,
                      compiler_build_id, describe(recipe).to_string());
}

}  // namespace kiln
