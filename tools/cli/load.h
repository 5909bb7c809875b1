// `--load`: the user's own kernels.
#pragma once

#include <kiln/kernel.h>

#include <string>
#include <vector>

namespace kiln::cli {

/// Opens shared libraries, and builds and opens C++ files. Returns the kernels that they define.
std::vector<const Kernel*> load_kernels(const std::vector<std::string>& files);

/// The words of $CXX, or the first C++ compiler on PATH; empty if there is none.
std::vector<std::string> host_compiler();

}  // namespace kiln::cli
