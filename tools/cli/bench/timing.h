// Times formulas, cases and a copy.
#pragma once

#include "tools/cli/selection.h"

namespace kiln::cli {

struct Timing {
  double microseconds;
  /// The spread of the repeated measurements without the two extremes, as a share of the time.
  double noise;
  std::int64_t bytes = 0;

  double gb_per_second() const { return static_cast<double>(bytes) / microseconds / 1000; }
};

struct Measurement {
  std::string name;
  /// The name with its arguments or decisions.
  std::string label;
  std::string dtype;
  /// "forward", "backward" or "case".
  std::string pass;
  Timing timing;
};

Timing time_copy(Device device);

/// Each subject in each dtype, on tensors of at most `elements`. Formulas that reduce get rows of
/// `columns`.
std::vector<Measurement> measure(const Selection& selection, const Subjects& subjects,
                                 std::int64_t elements, std::int64_t columns);

}  // namespace kiln::cli
