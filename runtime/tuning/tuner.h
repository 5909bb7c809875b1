// Choosing a candidate for a launch that has no choice in memory yet.
#pragma once

#include <kiln/autotune.h>

#include <optional>
#include <vector>

#include "runtime/cache/tuning_result.h"
#include "runtime/tuning/trials.h"

namespace kiln {

/// The winner of the result on disk, if there is one.
std::optional<std::size_t> stored_winner(const TuningResult& problem);

class Tuner {
 public:
  /// There is a trial for each candidate, with no grid yet. `problem` is the result to be found.
  Tuner(const Kernel& kernel, Device device, TuningResult problem, std::vector<Trial> trials,
        std::function<Grid(std::size_t)> grid_of);

  const TuningResult& problem() const { return result_; }

  /// The first candidate that fits.
  std::size_t fallback();
  /// The winner on disk, if there is one and it still fits.
  std::optional<std::size_t> recall();
  /// Times the candidates, on the current stream, and stores the result.
  std::size_t tune();

 private:
  /// Loads or compiles a candidate's code, or else marks it as skipped.
  bool prepare(std::size_t candidate);
  void prepare_all();
  void set_grid(std::size_t candidate);
  [[noreturn]] void refuse_all() const;

  const Kernel& kernel_;
  Device device_;
  TuningResult result_;
  std::vector<Trial> trials_;
  std::function<Grid(std::size_t)> grid_of_;
};

}  // namespace kiln
