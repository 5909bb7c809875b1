// Checks a case: runs its trials, and shrinks the first that fails.
#pragma once

#include "tools/cli/cases/fault.h"
#include "tools/cli/cases/run.h"
#include "tools/cli/plot.h"

namespace kiln::cli {

struct SearchOptions {
  Device device;
  int trials;
  bool measures_errors = false;
};

struct SearchResult {
  /// How many different trials have passed on the interpreter, and how many of those on the device.
  int interpreted = 0;
  int on_device = 0;
  std::optional<Fault> fault = std::nullopt;
  /// These are the simplest decisions that were found to reproduce the fault.
  Decisions decisions = {};
  std::vector<Series> errors = {};
};

SearchResult search(const CaseSetup& setup, const SearchOptions& options);

}  // namespace kiln::cli
