// The states that one launch over the parts of a row leaves for the next.
#pragma once

#include "kernels/schedules/reducing/tiles.h"

namespace kiln::reducing {

using Job = Reducer::Job;

/// Each tile of each reduction gets room for `count` states, which is the number of rows times the
/// number of parts.
Tensor allocate_states(const FormulaGraph& graph, std::int64_t count, Device device);
/// Where one tile of a reduction's states starts.
Value state_memory(const FormulaGraph& graph, const Value& states, const Value& count,
                   std::size_t reduction, std::size_t tile, DType dtype);

class StateMemory {
 public:
  StateMemory(const Block<InTrace>& block, const FormulaGraph& graph, const Tiler& tiler)
      : block_(block), graph_(graph), tiler_(tiler) {}

  /// Combines each job's states into one for this program's part, and stores that.
  void store(int pass, const Rows& rows, std::span<const Job> jobs) const;
  /// Gives each job the states of all parts and strands.
  std::vector<Job> load(int pass, const Rows& rows, std::vector<Job> jobs) const;
  /// Replaces the first state of each strand with the finished state of its row.
  void store_combined(int pass, const Rows& rows, const std::vector<Tiles>& states) const;
  std::vector<Tiles> load_combined(int pass, const Rows& rows, std::span<const Job> jobs) const;

 private:
  /// States are few, so the kernel is not specialised on the alignment of this number.
  Value states_per_part() const;
  Value states_of(int pass, std::size_t job, std::size_t tile, DType dtype) const;

  const Block<InTrace>& block_;
  const FormulaGraph& graph_;
  const Tiler& tiler_;
};

}  // namespace kiln::reducing
