// The checks that `kiln check` runs.
#pragma once

#include <kiln/testing.h>

#include "tools/cli/check/outcome.h"
#include "tools/cli/plot.h"
#include "tools/cli/selection.h"

namespace kiln::cli {

struct CheckCommand {
  Selection selection;
  double min = -HUGE_VAL;
  double max = HUGE_VAL;
  std::optional<double> ulps;
  std::optional<double> absolute;
  bool no_gradients = false;
  bool no_finite_differences = false;
  int trials = 100;
  std::string record;
  std::string golden;
  std::string junit;
  std::string plot;

  std::optional<testing::Tolerance> tolerance() const {
    if (!ulps && !absolute) return std::nullopt;
    return {{ulps.value_or(0), absolute.value_or(0)}};
  }
};

// With `--plot`, both add their errors to `plot`.

/// Checks the formulas in parallel, and reports them in order.
void check_formulas(const CheckCommand& command, const Subjects& subjects, Plot& plot,
                    const std::function<void(Outcome)>& report);
Outcome check_case(const CheckCommand& command, const CaseSetup& setup, Device device, Plot& plot);

}  // namespace kiln::cli
