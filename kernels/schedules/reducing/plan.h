// How rows are shared out among programs and threads.
#pragma once

#include "dsl/private_api.h"
#include "kernels/schedules/reducing/block.h"

namespace kiln::reducing {

/// What is known of one row. It decides the order of the sums, so nothing here may depend on the
/// other rows or on an address.
struct Row {
  /// The row has this many elements.
  std::int64_t length;
  /// These count the lanes of the row, with its groups padded, and the lanes of its largest group.
  std::int64_t lanes;
  std::int64_t group_lanes;
  /// This is the size of the narrowest float that varies within the row.
  int element_bytes;
  /// This is the total size of one element of each input that varies within the row.
  int position_bytes;
  /// One value takes this many registers, which is 2 for f64.
  int words;
  /// See `FormulaGraph::num_held`.
  int num_held;
  /// This many such rows make one row of the call.
  std::int64_t strands;
  /// Whether a position has to be taken apart into coordinates, and whether that splits vectors.
  bool has_dimensions;
  bool has_odd_runs;
  /// Whether a reduction takes a pass over it.
  bool has_passes;
  /// Whether anything is left to do for its elements after the first such pass.
  bool has_further_pass;
  /// Whether the formula would sum an output over the rows, if there were several.
  bool may_accumulate;
  bool may_split;
  /// These two describe the device.
  int max_cluster_size;
  bool is_on_cpu = false;
};

struct Batch {
  std::int64_t rows;
  /// How many rows are neighbours in the innermost dimension.
  std::int64_t adjacent_rows;
  /// How many rows in sequence could be summed by one program; 1 if no output is summed that way.
  std::int64_t period;
  /// This many inputs vary both within a row and from each row to the next.
  int num_moving_inputs;
  /// This many outputs are summed over the rows.
  int num_sums;
  /// Whether any tensor is contiguous within its rows.
  bool has_contiguous_rows;
};

struct Plan {
  TilePlan tiles;
  int num_warps;
  /// How many programs share a row.
  std::int64_t parts = 1;
  /// This many programs share a period. It is 0 if no output is summed over rows.
  std::int64_t slices = 0;
  /// Whether a separate launch between two passes combines the states. The order of the sums is the
  /// same.
  bool combines_apart = false;
};

inline constexpr std::int64_t multiprocessors = 132;
inline constexpr int max_strands = 128;
/// A row that has passes has at most this many parts, in all of its strands together.
inline constexpr int max_parts = 1024;
/// Longer rows take a launch for each pass.
inline constexpr std::int64_t max_held_length = 1 << 18;

Plan plan_rows(const Row& row, const Batch& batch);
Plan plan_columns(const Row& row, const Batch& batch);

/// The plans of the `cpu` device, before their parts and slices are arranged.
Plan cut_rows_for_cpu(const Row& row);
Plan cut_columns_for_cpu(const Row& row, const Batch& batch);

/// In its scope, this thread's calls take one plan for rows of any length, so that small inputs can
/// test it. The calls choose what follows from the row: `multiple`, `parts` unless it streams, and
/// the slices.
class ForcedPlan {
 public:
  KILN_PRIVATE_API explicit ForcedPlan(const Plan& plan);
  KILN_PRIVATE_API ~ForcedPlan();
  ForcedPlan(const ForcedPlan&) = delete;
  ForcedPlan& operator=(const ForcedPlan&) = delete;
};

}  // namespace kiln::reducing
