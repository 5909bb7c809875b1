// The states that one launch over the parts of a row leaves for the next.
#pragma once

#include "kernels/schedules/reducing/tiles.h"

namespace kiln::reducing {

using Job = Reducer::Job;

class StateMemory {
 public:
  StateMemory(const Block<InTrace>& block, const FormulaGraph& graph, const Tiler& tiler)
      : block_(block), graph_(graph), tiler_(tiler) {}

  /// Combines each job's states into one for this program's part, and stores that.
  void store(int pass, const Rows& rows, std::span<const Job> jobs) const;
  /// Gives each job the states of all parts and strands.
  std::vector<Job> load(int pass, const Rows& rows, std::vector<Job> jobs) const;

 private:
  /// States are few, so the alignment of this number makes no variant.
  Value states_per_part() const;
  Value states_of(int pass, std::size_t job, std::size_t tile, DType dtype) const;

  const Block<InTrace>& block_;
  const FormulaGraph& graph_;
  const Tiler& tiler_;
};

}  // namespace kiln::reducing
