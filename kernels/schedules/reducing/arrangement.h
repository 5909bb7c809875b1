// How a call's dimensions become the rows of the reducing kernel, and what its plan is told of
// them.
#pragma once

#include "kernels/schedules/reducing/plan.h"

namespace kiln::reducing {

/// Whether a tensor that may have an element for each of the call's is not contiguous within its
/// rows.
bool has_columns(const FormulaLaunch& launch);

/// The most programs in a cluster of a reducing kernel on that device.
int max_cluster_size(Device device);

class Arrangement {
 protected:
  explicit Arrangement(const FormulaLaunch& launch);

  Row describe_row(int max_cluster_size) const;
  Plan plan(int max_cluster_size) const;
  Access access_of(std::size_t tensor, Side side) const;
  /// Whether an output is summed over some of the rows.
  bool may_accumulate(std::size_t tensor) const;
  /// Whether all such outputs are summed along a dimension of the rows.
  bool is_periodic(const Dimension& dim) const;

  const FormulaLaunch& launch_;
  const FormulaGraph& graph_;
  const Few<std::int64_t>& spans_;
  bool is_columns_ = false;
  /// The dimensions that count rows, and those within one.
  Walk rows_;
  Walk columns_;
  /// These are as in `Block`.
  std::int64_t num_rows_ = 0;
  std::int64_t length_ = 0;
  std::int64_t strands_ = 1;
  std::int64_t period_ = 1;

 private:
  void take_as_strands(std::size_t dim);
  Batch describe_batch() const;
};

}  // namespace kiln::reducing
