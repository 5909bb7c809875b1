// Looks for a fault in one trial of a case.
#pragma once

#include "tools/cli/cases/fault.h"
#include "tools/cli/cases/run.h"
#include "tools/cli/plot.h"

namespace kiln::cli {

/// Runs it on `device`, after the devices on which a fault does less harm: `meta`, and then the
/// interpreter. Throws a `Fault`. Returns the outputs' errors if it is asked to.
std::vector<Series> examine(const CaseSetup& setup, const Decisions& decisions, Device device,
                            bool measures_errors = false);

}  // namespace kiln::cli
