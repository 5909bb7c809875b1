// A kernel's fault shows only at a later call, and the driver does not say whose it was. So the
// error names the kernels that were launched last.
#pragma once

#include <string>

namespace kiln::cuda {

/// `kernel` must never be destroyed. It takes no lock.
void note_launch(const std::string& kernel);

/// For example "'softmax', 'relu'", the latest first; empty if there was none.
std::string recent_launches();

}  // namespace kiln::cuda
