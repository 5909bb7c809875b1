#include "tools/cli/load.h"

#include <algorithm>

#include "dsl/format.h"
#include "runtime/cache/files.h"
#include "runtime/launch/registry.h"
#include "runtime/support/user_files.h"
#include "tools/cli/output.h"
#include "tools/cli/process.h"
#include "tools/cli/user_library.h"

namespace kiln::cli {
namespace {

void build_and_open(const std::string& source) {
  const TemporaryDirectory directory;
  const std::string library = directory / "kernels.so";
  publish_file(library, build_library(source).bytes);
  open_user_library(library, source);
}

}  // namespace

std::vector<const Kernel*> load_kernels(const std::vector<std::string>& files) {
  const std::vector<const Kernel*> before = defined_kernels();
  for (const std::string& file : files) {
    note_input(file);
    is_source_file(file) ? build_and_open(file) : open_user_library(file, file);
  }
  std::vector<const Kernel*> added = defined_kernels();
  std::erase_if(added,
                [&](const Kernel* kernel) { return std::ranges::count(before, kernel) != 0; });
  std::ranges::sort(added, {}, &Kernel::name);
  return added;
}

}  // namespace kiln::cli
