// Which decisions a case is run with. All of this runs on the meta device.
#pragma once

#include <set>

#include "tools/cli/cases/run.h"

namespace kiln::cli {

/// A run that only traces, as for a GPU. Throws what the case throws.
struct Rehearsal {
  explicit Rehearsal(Run& run);

  std::vector<Rehearsed> launches;
  /// This is the number of elements in the largest tensor.
  std::int64_t elements = 0;
  /// About how many lanes the interpreter would compute.
  double lanes = 0;
};

struct Trial {
  Decisions decisions;
  /// The size that it is about, which is the last to be cut down.
  std::string focus = {};
};

/// Here and below, a run that throws ends at the decisions that it has reached.
Decisions decisions_reached(const CaseSetup& setup, const Chooser& chooser);

/// The corners of a case's bounds, and then draws from its seed.
std::vector<Trial> draw_trials(const CaseSetup& setup, int count);

/// Halves sizes until `cost` is at most 1. The focus stays while it is at most 4.
Decisions cut_down(const CaseSetup& setup, Trial trial,
                   const std::function<double(const Rehearsal&)>& cost);

/// Each size at its greatest, the dtype `preferred` if that is allowed, and otherwise the first
/// options; then cut down to tensors of `elements`.
Decisions largest_within(const CaseSetup& setup, std::int64_t elements, DType preferred);

/// What a case's trials have in them.
struct Survey {
  explicit Survey(const testing::CaseDefinition& definition);

  std::set<std::string> decisions;
  std::set<const KernelDefinition*> kernels;
};

}  // namespace kiln::cli
