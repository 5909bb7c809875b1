#include "tools/cli/load.h"

#include <dlfcn.h>

#include <algorithm>

#include "dsl/format.h"
#include "runtime/cache/files.h"
#include "tools/cli/process.h"
#include "tools/cli/user_library.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

bool is_source(const fs::path& file) {
  const std::array extensions{".cpp", ".cc", ".cxx", ".C", ".c++", ".h", ".hpp"};
  return std::ranges::find(extensions, file.extension().string()) != extensions.end();
}

void open_library(const std::string& library, const std::string& shown_as) {
  if (dlopen(fs::absolute(library).c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
    fail("could not load {} (--load takes a shared library or a .cpp file): {}", shown_as,
         dlerror());
  }
}

void build_and_open(const std::string& source) {
  const TemporaryDirectory directory;
  const std::string library = directory / "kernels.so";
  publish_file(library, build_library(source).bytes);
  open_library(library, source);
}

}  // namespace

std::vector<const Kernel*> load_kernels(const std::vector<std::string>& files) {
  const std::vector<const Kernel*> before = all_kernels();
  for (const std::string& file : files) {
    if (!fs::is_regular_file(file)) fail("--load: there is no file {}", file);
    if (is_source(file)) {
      build_and_open(file);
    } else {
      open_library(file, file);
    }
  }
  std::vector<const Kernel*> added = all_kernels();
  std::erase_if(added,
                [&](const Kernel* kernel) { return std::ranges::count(before, kernel) != 0; });
  return added;
}

}  // namespace kiln::cli
