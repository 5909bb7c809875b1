// How rows are shared out among programs and threads.
#pragma once

#include "kernels/schedules/reducing/block.h"

namespace kiln::reducing {

struct Work {
  std::int64_t rows;
  /// Those of a row, with its groups padded, and those of its largest group.
  std::int64_t lanes;
  std::int64_t group_lanes;
  /// The elements of a row.
  std::int64_t length;
  /// How many rows are neighbours in the innermost dimension.
  std::int64_t adjacent_rows;
  /// How many rows in sequence could be summed by one program; 1 if no output is summed that way.
  std::int64_t period;
  /// The bytes of an element of the tensor that leads.
  int element_bytes;
  /// The registers of one value: 2 for f64.
  int words;
  /// See `FormulaGraph::num_held`.
  int num_held;
  /// Those that vary within a row and from each row to the next.
  int num_moving_inputs;
  /// Whether a reduction takes a pass over the rows.
  bool has_passes;
  /// Whether each row follows the one before it without a gap.
  bool is_dense;
  /// Whether any tensor is contiguous within its rows.
  bool has_contiguous_rows;
  bool may_split;
};

struct Plan {
  TilePlan tiles;
  int num_warps;
  /// How many programs share a period; 0 if none sums over rows.
  std::int64_t slices = 0;
};

Plan plan_rows(const Work& work);
Plan plan_columns(const Work& work);

}  // namespace kiln::reducing
