// The numbers are from sweeps on an H100 and an H200. They do not follow the device, so that the
// order of a sum is the same on all.
#include "kernels/schedules/reducing/plan.h"

#include <algorithm>
#include <bit>

namespace kiln::reducing {
namespace {

using std::int64_t;

constexpr int64_t multiprocessors = 132;

int64_t power_of_2_up_to(int64_t n) {
  return static_cast<int64_t>(std::bit_floor<std::uint64_t>(std::max<int64_t>(n, 1)));
}

/// How one row's vectors are shared out.
struct Share {
  int64_t threads;
  int64_t chunks;
  bool streams = false;
  int registers = 0;
};

/// A thread needs four vectors in flight, of one input or of several.
int64_t vectors_per_thread(const Work& work) {
  return work.num_moving_inputs > 1 || work.num_held > 1 ? 2 : 4;
}

Share share_row(const Work& work, int64_t vectors, bool accumulates) {
  const int64_t one_warp = std::min<int64_t>(next_power_of_2(vectors), 32);
  if (accumulates) {
    // With their sums, four vectors take all of a thread's registers. A fifth is worth its spills
    // if it keeps the row in one warp, which needs no barriers.
    const int64_t words = vectors * work.words;
    const int64_t threads = words <= 5 * 32 ? one_warp : next_power_of_2(cdiv(words, 4));
    return threads > 256 ? Share{512, 2, true} : Share{threads, cdiv(vectors, threads)};
  }
  // With one pass there is nothing to hold, and many small programs overlap best.
  const bool is_light = work.num_moving_inputs <= 1 && work.num_held <= 1 && work.words == 1;
  const int registers = is_light ? 64 : 0;
  if (work.num_held == 0 && vectors >= 1024 && work.rows >= 1024) return {128, 5, true, registers};
  // A thread takes four to eight vectors. Then it takes more: 512 threads have 128 registers each,
  // which hold 13 vectors of f32.
  if (vectors > 512 * (13 / work.words / std::clamp(work.num_held, 1, 4)))
    return {512, work.num_held > 3 ? 1 : 4, true, registers};
  const int64_t threads = std::clamp<int64_t>(power_of_2_up_to(vectors / 4), one_warp, 512);
  const int64_t chunks = cdiv(vectors, threads);
  // A few registers more would leave room for two programs of this size in place of three.
  return {threads, chunks, false, is_light && threads == 256 && chunks == 4 ? 80 : 0};
}

/// A split costs a launch for each pass, so each part must have a few iterations to make.
int choose_parts(const Work& work, const TilePlan& tiles) {
  if (!work.may_split || !tiles.streams()) return 1;
  const int64_t iterations = work.lanes / (int64_t{tiles.block} * tiles.chunks);
  // With no reduction to finish, a split costs nothing.
  if (!work.has_passes)
    return static_cast<int>(power_of_2_up_to(std::min<int64_t>(iterations, 4096)));
  const int64_t programs = cdiv(work.rows, tiles.rows);
  if (programs >= multiprocessors) return 1;
  return static_cast<int>(power_of_2_up_to(
      std::min({8 * multiprocessors / programs, iterations / 2, int64_t{8192} / tiles.rows})));
}

/// One wave. A multiprocessor has the registers for 8 warps, or for 16 if a thread has few sums.
int64_t choose_slices(const Work& work, const Plan& plan) {
  const int64_t warps = plan.tiles.block * plan.tiles.chunks <= 32 * vector ? 16 : 8;
  const int64_t programs = multiprocessors * std::max<int64_t>(warps / plan.num_warps, 1);
  return std::clamp<int64_t>(programs / (work.rows / work.period), 1,
                             cdiv(work.period, plan.tiles.rows));
}

Plan cut_rows(const Work& work, bool accumulates) {
  // Sums over rows need each position to stay with one thread.
  const bool shifts =
      work.is_dense && work.length >= 8 * vector && work.group_lanes == 1 && !accumulates;
  const Start start = work.length % vector == 0 ? Start::aligned
                      : shifts                  ? Start::shifted
                                                : Start::anywhere;
  const int64_t reach =
      std::max<int64_t>(work.lanes + (start == Start::shifted ? vector - 1 : 0), 1);
  const Share share = share_row(work, cdiv(reach, vector), accumulates);

  // Short rows go side by side, and then several to a thread.
  const int64_t side_by_side = std::max<int64_t>(128 / share.threads, 1);
  const int64_t deep =
      share.streams || share.threads > 32
          ? 1
          : std::max<int64_t>(vectors_per_thread(work) / next_power_of_2(share.chunks), 1);
  const int64_t usual = std::min(share.threads * vector, next_power_of_2(reach));
  const int64_t block = std::max(usual, work.group_lanes);
  return {{.rows = static_cast<int>(side_by_side * deep),
           .block = static_cast<int>(block),
           .chunks = static_cast<int>(cdiv(share.chunks * usual, block)),
           .whole = share.streams ? -1 : static_cast<int>(work.lanes / block),
           .start = start,
           .registers = share.registers},
          static_cast<int>(side_by_side * share.threads / 32)};
}

Plan cut_columns(const Work& work, bool accumulates) {
  const Start start =
      work.has_contiguous_rows && work.length % vector == 0 ? Start::aligned : Start::anywhere;
  // A tile has `elements`, and is `bytes` wide unless the rows are too short to fill it that way.
  const auto cut = [&](int64_t elements, int64_t bytes, int num_warps, int64_t most_chunks) {
    const int64_t across =
        std::min(next_power_of_2(work.adjacent_rows), bytes / work.element_bytes);
    const int64_t block =
        std::max(std::min(next_power_of_2(work.lanes), elements / across), work.group_lanes);
    const int64_t chunks = std::max<int64_t>(cdiv(work.lanes, block), 1);
    const bool streams = chunks > most_chunks;
    // A single pass loses nothing to its masks, and so has fewer variants with them.
    const int64_t whole = streams ? -1 : work.num_held == 0 ? 0 : work.lanes / block;
    return Plan{{.rows = static_cast<int>(std::max<int64_t>(elements / block, 1)),
                 .block = static_cast<int>(block),
                 .chunks = static_cast<int>(streams ? 2 : chunks),
                 .whole = static_cast<int>(whole),
                 .start = start},
                num_warps};
  };
  if (!work.has_passes) return cut(4096, 4096, 8, accumulates ? 1 : 4 / work.words);
  if (work.num_held == 0 && !accumulates) return cut(4096, 128, 8, 4 / work.words);

  // Threads that share a row must exchange a value for each element of their vectors. So as few
  // share one as can hold it, as long as they still read whole pairs of sectors.
  const int64_t elements = 128 * std::min<int64_t>(vector, 16 / work.element_bytes);
  const int64_t most_chunks =
      std::max(6 / work.words / (std::max(work.num_held, 1) + (accumulates ? 2 : 0)), 1);
  for (int64_t bytes = elements * work.element_bytes; bytes >= 64; bytes /= 2) {
    if (const Plan plan = cut(elements, bytes, 4, most_chunks); !plan.tiles.streams()) return plan;
  }
  return cut(2048, 256, 4, 1);
}

/// Few long rows are split, even if their sums over rows then have to go through memory.
Plan plan_with(Plan (*cut)(const Work&, bool), const Work& work) {
  Plan plan = cut(work, false);
  plan.tiles.parts = choose_parts(work, plan.tiles);
  if ((plan.tiles.parts != 1 && (work.has_passes || work.rows < multiprocessors)) ||
      work.period == 1)
    return plan;
  plan = cut(work, true);
  plan.slices = choose_slices(work, plan);
  return plan;
}

}  // namespace

Plan plan_rows(const Work& work) { return plan_with(cut_rows, work); }
Plan plan_columns(const Work& work) { return plan_with(cut_columns, work); }

}  // namespace kiln::reducing
