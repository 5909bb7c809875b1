// Timing launches without a trace of them in the user's memory.
#pragma once

#include <kiln/kernel.h>

#include <optional>
#include <string>
#include <vector>

namespace kiln {

/// One candidate's launch.
struct Trial {
  std::vector<Argument> arguments;
  LaunchOptions options;
  /// There is no grid if the candidate is skipped, and `skipped` then says why.
  std::optional<Grid> grid = std::nullopt;
  std::string skipped = {};
  double microseconds = 0;
};

/// Times each trial that is not skipped, and skips one that cannot be launched. All of them have
/// the same tensors. The work goes to the current stream, and is waited for.
void run_trials(const Kernel& kernel, Device device, std::vector<Trial>& trials);

}  // namespace kiln
