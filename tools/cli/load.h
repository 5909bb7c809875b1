// `--load`: the user's own kernels.
#pragma once

#include <kiln/kernel.h>

#include <string>
#include <vector>

namespace kiln::cli {

/// Opens shared libraries, and builds and opens C++ files. Returns the kernels that they define.
std::vector<const Kernel*> load_kernels(const std::vector<std::string>& files);

}  // namespace kiln::cli
