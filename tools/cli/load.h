// `--load`: the user's own kernels.
#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

namespace kiln::cli {

void add_load_option(CLI::App& command, std::vector<std::string>& files);

/// Opens shared libraries, and builds and opens C++ files, which registers their kernels.
void load_kernels(const std::vector<std::string>& files);

/// The words of $CXX, or the first C++ compiler on PATH; empty if there is none.
std::vector<std::string> host_compiler();

}  // namespace kiln::cli
