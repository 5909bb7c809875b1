// Cubins without a GPU, from NVIDIA's assembler.
#pragma once

#include <optional>
#include <string>

#include "runtime/cache/entry.h"

namespace kiln::cli {

/// The program that `--ptxas` names, or else the one on PATH or in a CUDA toolkit.
std::optional<std::string> find_ptxas(const std::optional<std::string>& option);

/// Gives the entry its cubin and resources. Throws what `ptxas` said if it fails.
void add_cubin(Entry& entry, const std::string& ptxas);

}  // namespace kiln::cli
