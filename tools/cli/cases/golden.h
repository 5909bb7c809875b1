// A case's inputs and outputs in a safetensors file, or in a directory of .npy files.
#pragma once

#include "tools/cli/cases/run.h"

namespace kiln::cli {

/// Runs the case once, and writes its tensors. Returns its decisions.
Decisions record_golden(const CaseSetup& setup, Device device, const std::string& path);

/// Runs the case on the stored inputs, and throws a `Fault` unless it gives the stored outputs.
/// Returns its decisions, which come from the file's notes or else from its shapes and dtypes.
Decisions compare_with_golden(CaseSetup setup, Device device, const std::string& path);

}  // namespace kiln::cli
