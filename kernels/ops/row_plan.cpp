// How rows are shared out among threads. The numbers are from sweeps on an H200.
#include <algorithm>
#include <bit>

#include "kernels/ops/rows.h"

namespace kiln::ops {
namespace {

using std::int64_t;
using Work = RowPlan::Work;

constexpr int64_t vector = 8;

/// How one row's vectors are shared out.
struct Share {
  int64_t threads;
  int64_t chunks;
  bool loops = false;
  int registers = 0;
};

Share share_row(Work work, DType dtype, int64_t rows, int64_t vectors) {
  const int64_t words = working_dtype(dtype).size() / 4;
  const int64_t one_warp = std::min<int64_t>(next_power_of_2(vectors), 32);
  if (work == Work::sums_over_rows) {
    // With their sums, four vectors take all of a thread's registers.
    const int64_t threads = std::max(next_power_of_2(cdiv(vectors * words, 4)), one_warp);
    return threads > 256 ? Share{512, 2, true} : Share{threads, cdiv(vectors, threads)};
  }
  // With one pass there is nothing to hold, and many small programs overlap best.
  const int registers = work == Work::holds_two || words != 1 ? 0 : 64;
  if (work == Work::reads && vectors >= 1024 && rows >= 1024) return {128, 5, true, registers};
  // A thread takes four to eight vectors. Then it takes more: 512 threads have 128 registers each,
  // which hold 13 vectors of f32.
  if (vectors > 512 * (13 / words / (work == Work::holds_two ? 2 : 1)))
    return {512, 4, true, registers};
  const auto threads =
      std::clamp<int64_t>(std::bit_floor<std::uint64_t>(vectors / 4), one_warp, 512);
  return {threads, cdiv(vectors, threads)};
}

}  // namespace

RowPlan RowPlan::choose(Work work, DType dtype, int64_t rows, int64_t columns) {
  // Sums over rows need each column to stay with one thread.
  const bool shifts = columns >= 8 * vector && work != Work::sums_over_rows;
  const Start start = columns % vector == 0 ? Start::aligned
                      : shifts              ? Start::shifted
                                            : Start::anywhere;
  const int64_t reach = columns + (start == Start::shifted ? vector - 1 : 0);
  const Share share = share_row(work, dtype, rows, cdiv(reach, vector));

  // Short rows go side by side, and then several to a thread.
  const int64_t side_by_side = std::max<int64_t>(128 / share.threads, 1);
  const int64_t deep = share.loops || share.threads > 32
                           ? 1
                           : std::max<int64_t>(4 / next_power_of_2(share.chunks), 1);
  const int64_t block = std::min(share.threads * vector, next_power_of_2(reach));
  RowPlan plan{.rows = static_cast<int>(side_by_side * deep),
               .block = static_cast<int>(block),
               .chunks = static_cast<int>(share.chunks),
               .whole = share.loops ? -1 : static_cast<int>(columns / block),
               .start = start,
               .registers = share.registers,
               .num_warps = static_cast<int>(side_by_side * share.threads / 32)};
  plan.programs = cdiv(rows, plan.rows);
  // One wave on a large GPU. The number is fixed so that the order of the sums does not depend on
  // it.
  if (work == Work::sums_over_rows)
    plan.programs = std::min<int64_t>(plan.programs, 132 * std::max(8 / plan.num_warps, 1));
  return plan;
}

}  // namespace kiln::ops
