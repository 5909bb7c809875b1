#pragma once

#include "tools/cli/cases/run.h"

namespace kiln::cli {

/// One launch for each kernel, set of bindings and number of warps that a case's bounds allow.
std::vector<Rehearsed> launches_of(const CaseSetup& setup, const std::string& target);

}  // namespace kiln::cli
