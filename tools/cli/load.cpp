#include "tools/cli/load.h"

#include <dlfcn.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "dsl/format.h"
#include "runtime/compiler_library.h"
#include "tools/cli/process.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> words_of(const char* variable) {
  const char* value = std::getenv(variable);
  std::istringstream text(value != nullptr ? value : "");
  return {std::istream_iterator<std::string>(text), {}};
}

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
  std::vector<std::string> command = host_compiler();
  if (command.empty()) fail("building {} needs a C++20 compiler; install g++ or set CXX", source);
  const TemporaryDirectory directory;
  const std::string library = directory / "kernels.so";
  const std::string libraries = library_directory();
  // A kernel's body only runs to be traced, so optimising it would gain nothing.
  command.insert(command.end(), {"-std=c++20", "-shared", "-fPIC",
                                 "-I" + libraries + "/" KILN_LIBDIR_TO_INCLUDEDIR});
  std::ranges::copy(words_of("CXXFLAGS"), std::back_inserter(command));
  command.insert(command.end(), {"-x", "c++", source.starts_with('-') ? "./" + source : source,
                                 "-o", library, "-L" + libraries, "-lkiln"});
  const ProcessResult result = run_program(command);
  if (!result.succeeded) fail("{} did not build:\n{}", source, result.output);
  open_library(library, source);
}

}  // namespace

std::vector<std::string> host_compiler() {
  if (std::vector<std::string> chosen = words_of("CXX"); !chosen.empty()) return chosen;
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (const std::optional<std::string> path = find_program(name)) return {*path};
  }
  return {};
}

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
