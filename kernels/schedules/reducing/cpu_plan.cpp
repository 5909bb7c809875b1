// How rows are cut into tiles on the `cpu` device. Its compiler makes a tile a loop, and skips the
// masked-off end of it, so one chunk holds a row. Nothing here depends on the number of threads.
#include <algorithm>

#include "kernels/schedules/reducing/plan.h"

namespace kiln::reducing {
namespace {

using std::int64_t;

/// Up to this length, a row and a few values of each element stay in L2.
constexpr int64_t longest_held = 1 << 16;
/// A program takes short rows together up to this many lanes, which stay in L1.
constexpr int64_t tile_lanes = 1024;
/// The states of a streamed row are in L1, and are added in pairs at its end.
constexpr int64_t streamed_lanes = 256;
constexpr int64_t part_lanes = 1 << 16;

/// A launch for each pass reads a row from memory each time, so only huge rows take that.
int64_t count_parts(const Row& row, int64_t lanes_of_part) {
  if (!row.may_split || (row.num_held != 0 && row.lanes <= max_held_length)) return 1;
  return std::clamp<int64_t>(row.lanes / lanes_of_part, 1, max_parts / row.strands);
}

Plan streamed(const Row& row, int64_t rows, int64_t block, int64_t lanes_of_part) {
  return {{.rows = static_cast<int>(rows),
           .block = static_cast<int>(std::max(block, row.group_lanes)),
           .chunks = row.has_passes ? 4 : 1,
           .whole = -1,
           .shifts = true},
          4,
          count_parts(row, lanes_of_part)};
}

}  // namespace

Plan cut_rows_for_cpu(const Row& row) {
  const bool has_groups = row.group_lanes != 1;
  // The masks of groups are not skipped.
  if (row.lanes > (has_groups ? streamed_lanes : longest_held))
    return streamed(row, 1, row.has_passes ? streamed_lanes : tile_lanes, part_lanes);
  const int64_t block = std::max(next_power_of_2(row.lanes), row.group_lanes);
  return {{.rows = static_cast<int>(std::max<int64_t>(tile_lanes / block, 1)),
           .block = static_cast<int>(block),
           .whole = row.lanes == block && block <= cpu_lanes ? 1 : 0,
           .shifts = true,
           .is_ordered = has_groups},
          4};
}

Plan cut_columns_for_cpu(const Row& row, const Batch& batch) {
  const int64_t across = std::min(next_power_of_2(batch.adjacent_rows), streamed_lanes);
  // As on a GPU, a few long columns are the one case in which the batch changes the order of a sum.
  const bool is_thin = row.lanes > 8192 && across < cpu_lanes;
  return streamed(row, is_thin ? across : std::max<int64_t>(across, cpu_lanes), is_thin ? 64 : 1,
                  4096);
}

}  // namespace kiln::reducing
