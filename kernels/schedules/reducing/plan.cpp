// The numbers are from sweeps on an H100 and an H200. Of the device they follow only the size of
// its clusters, so that the order of a sum is the same on all GPUs of a generation.
#include "kernels/schedules/reducing/plan.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "dsl/ops/scheduling.h"
#include "kernels/schedules/sums.h"

namespace kiln::reducing {
namespace {

using std::int64_t;

/// Larger clusters are hard to place, so they serve only to keep a row in registers.
constexpr int64_t usual_cluster = 8;
/// A program that only finishes its rows loads the states of all their parts at once.
constexpr int max_states = 8192;
/// More would take the registers that a further pass needs to keep its loads in flight.
constexpr int states_per_thread = 4;

int64_t power_of_2_up_to(int64_t n) {
  return static_cast<int64_t>(std::bit_floor<std::uint64_t>(std::max<int64_t>(n, 1)));
}

/// The elements of 16 bytes, but no more than a `vector`.
int64_t widest_access(const Row& row) { return std::min<int64_t>(vector, 16 / row.element_bytes); }

int multiple_of(const Row& row) { return static_cast<int>(std::gcd(row.length, vector)); }

//===--- Contiguous rows ----------------------------------------------------------------------===//

/// How one row is shared out. Each thread takes `chunks` vectors of a part, or of an iteration.
struct Share {
  int64_t threads;
  int64_t chunks;
  int64_t parts = 1;
  bool streams = false;
  int registers = 0;
};

/// How many vectors a thread holds at most, if programs are to overlap on a multiprocessor.
int64_t most_chunks(const Row& row) {
  return (row.may_accumulate || row.num_held > 1 || row.has_dimensions ? 4 : 8) / row.words;
}

bool is_long_and_passless(const Row& row) {
  return !row.has_passes && !row.may_accumulate && row.lanes >= 1024 * vector;
}

/// The row in the registers of a cluster, if they can hold it. Small programs overlap best.
std::optional<Share> share_in_cluster(const Row& row, int64_t vectors) {
  if (!row.may_split || row.num_held > 3 || row.strands != 1) return std::nullopt;
  // A cap pays where a thread has nothing but the row's own vectors of 16-bit elements to keep.
  const bool is_bare = row.element_bytes == 2 && row.position_bytes == 2 * row.num_held &&
                       multiple_of(row) == vector;
  const int registers = row.may_accumulate ? 0 : !is_bare ? 128 : row.num_held == 1 ? 96 : 80;
  const auto [fewest, most] = row.may_accumulate ? std::pair(256, 256) : std::pair(128, 512);
  for (int64_t threads = fewest; threads <= most; threads *= 2) {
    const int64_t parts = cdiv(vectors, threads * most_chunks(row));
    if (parts <= row.max_cluster_size)
      return Share{threads, cdiv(vectors, threads * parts), parts, false, registers};
  }
  return std::nullopt;
}

/// A row whose parts exchange nothing within a launch goes to many short programs, with no loops.
std::optional<Share> share_in_launches(const Row& row, int64_t vectors) {
  if (!row.may_split || row.strands != 1) return std::nullopt;
  const int64_t chunks = (row.has_passes && !row.may_accumulate ? 4 : 2) / row.words;
  for (int64_t threads = row.has_passes ? 256 : 128; threads <= 512; threads *= 2) {
    const int64_t parts = cdiv(vectors, threads * chunks);
    if (parts <= (row.has_passes ? max_parts : UINT16_MAX)) return Share{threads, chunks, parts};
  }
  return std::nullopt;
}

Share share_streamed(const Row& row, int64_t vectors) {
  // Where no pass finds its data in the cache anyway, many small programs overlap best.
  Share share = row.may_accumulate ? Share{512, 2} : Share{512, row.num_held > 3 ? 1 : 4};
  if (row.strands != 1 || (row.num_held == 0 && !row.may_accumulate)) share = {128, 4};
  share.streams = true;
  if (row.position_bytes <= 2 && !row.may_accumulate && row.has_passes) share.registers = 64;
  if (!row.may_split) return share;
  // Launches for each pass read a row from memory each time, where one program or one cluster finds
  // it in the cache. That pays once a single row has work for many programs.
  const bool is_huge = row.lanes > max_held_length;
  const int64_t bytes = vectors * vector * row.position_bytes;
  const int64_t most = is_huge || !row.has_passes || row.strands != 1 ? max_parts / row.strands
                       : row.num_held == 0 ? usual_cluster
                                           : std::min<int64_t>(usual_cluster, row.max_cluster_size);
  const int64_t part_bytes = !row.has_passes    ? 8 << 10
                             : row.strands != 1 ? 256 << 10
                             : is_huge          ? 32 << 10
                                                : 64 << 10;
  share.parts = std::clamp<int64_t>(cdiv(bytes, part_bytes), 1, most);
  return share;
}

Share share_row(const Row& row, const Batch& batch) {
  const int64_t vectors = cdiv(row.lanes, vector);
  if (row.num_held != 0 ? row.lanes > max_held_length : is_long_and_passless(row)) {
    if (const std::optional<Share> share = share_in_launches(row, vectors)) return *share;
  }
  if (row.num_held == 0 && vectors >= 1024 && !row.may_accumulate)
    return share_streamed(row, vectors);
  if (vectors > 256 * most_chunks(row)) {
    if (const std::optional<Share> share = share_in_cluster(row, vectors)) return *share;
    // 512 threads have 128 registers each, which hold 13 vectors of f32.
    if (row.may_accumulate || vectors > 512 * (13 / row.words / std::clamp(row.num_held, 1, 4)))
      return share_streamed(row, vectors);
    return {512, cdiv(vectors, 512)};
  }
  if (row.may_accumulate) {
    // With their accumulators, four vectors take all of a thread's registers. A fifth is worth its
    // spills if it keeps the row in one warp, which needs no barriers.
    const int64_t words = vectors * row.words;
    const int64_t threads = words <= 5 * 32 ? 32 : next_power_of_2(cdiv(words, 4));
    return {threads, cdiv(vectors, threads)};
  }
  // A thread takes four to eight vectors. If it loads a weight's too, a small program does better
  // with fewer.
  int64_t threads = std::clamp<int64_t>(power_of_2_up_to(vectors / 4), 32, 256);
  if (row.position_bytes > row.element_bytes && !row.has_dimensions && threads < 128 &&
      vectors >= 5 * threads)
    threads *= 2;
  const int64_t chunks = cdiv(vectors, threads);
  // A few registers more would cost a multiprocessor one of its two or three programs of this size.
  const bool is_light = row.num_held == 1 && batch.num_moving_inputs <= 1 && row.words == 1;
  return {threads, chunks, 1, false, threads < 256 || !is_light ? 0 : chunks == 4 ? 80 : 128};
}

/// In a row of odd length, narrow accesses take fewer instructions than shifted vectors would.
int64_t access_for(const Row& row) {
  if (row.group_lanes != 1 || (is_long_and_passless(row) && !row.has_odd_runs))
    return widest_access(row);
  return row.has_odd_runs ? 1 : std::min<int64_t>(widest_access(row), multiple_of(row));
}

/// Rows that one warp holds go side by side, and then several to a thread.
Plan cut_short_rows(const Row& row, const Batch& batch) {
  const int64_t access = access_for(row);
  const int64_t accesses = cdiv(std::max<int64_t>(row.lanes, 1), access);
  // Fewer threads with more chunks shuffle less and leave fewer lanes idle, but read shorter runs.
  const bool is_regular =
      access == widest_access(row) && std::has_single_bit<std::uint64_t>(accesses);
  const int64_t wanted = is_regular && accesses >= 16 ? accesses / 4 : accesses / 2;
  const int64_t threads =
      std::clamp<int64_t>(power_of_2_up_to(wanted), std::min<int64_t>(accesses, 2), 32);
  const int64_t block = std::max(threads * access, row.group_lanes);
  const int64_t chunks = cdiv(std::max<int64_t>(row.lanes, 1), block);
  // A thread needs four vectors in flight, of one input or of several. Narrow accesses each take
  // registers for their addresses and masks.
  int64_t elements = vector * (batch.num_moving_inputs > 1 || row.num_held > 1 ? 2 : 4);
  if (access < widest_access(row)) elements /= access == 1 ? 4 : 2;
  const int64_t deep = std::max<int64_t>(elements / access / next_power_of_2(chunks), 1);
  return {{.rows = static_cast<int>(128 / threads * deep),
           .block = static_cast<int>(block),
           .chunks = static_cast<int>(chunks),
           .whole = static_cast<int>(row.lanes / block),
           .multiple = multiple_of(row),
           .shifts = access == widest_access(row)},
          4};
}

Plan cut_long_rows(const Row& row, const Batch& batch) {
  const Share share = share_row(row, batch);
  const int64_t access = access_for(row);
  // A chunk has one access for each thread, so that its lanes are added with no detour.
  const int64_t block = std::max(share.threads * access, row.group_lanes);
  const int64_t side_by_side = std::max<int64_t>(128 / share.threads, 1);
  const bool is_thin = share.threads == 32 && share.chunks <= 2 && access == widest_access(row) &&
                       batch.num_moving_inputs <= 1 && row.num_held <= 1;
  TilePlan tiles{.rows = static_cast<int>(side_by_side * (is_thin ? 2 : 1)),
                 .block = static_cast<int>(block),
                 .multiple = multiple_of(row),
                 .shifts = access == widest_access(row),
                 .registers = share.registers};
  // Narrow accesses come four elements at a time, so that fewer variants serve all lengths.
  const int64_t turn = share.parts != 1 ? tiles.chunks_per_turn() : tiles.shifts ? 1 : 4 / access;
  const int64_t lanes_per_cycle = block * turn * share.parts;
  tiles.chunks = static_cast<int>(share.streams ? cdiv(share.chunks * share.threads * vector, block)
                                                : cdiv(row.lanes, lanes_per_cycle) * turn);
  tiles.whole = share.streams ? -1 : static_cast<int>(row.lanes / lanes_per_cycle * turn);
  return {tiles, static_cast<int>(side_by_side * share.threads / 32), share.parts};
}

//===--- Columns ------------------------------------------------------------------------------===//

/// A tile has an access for each thread, and is `across` rows wide unless they are too short to
/// fill it that way.
Plan cut_columns(const Row& row, const Batch& batch, int num_warps, int64_t across) {
  const int64_t elements = 32 * widest_access(row) * num_warps;
  const int64_t block =
      std::max(std::min(next_power_of_2(row.lanes), elements / across), row.group_lanes);
  return {{.rows = static_cast<int>(std::max<int64_t>(elements / block, 1)),
           .block = static_cast<int>(block),
           .chunks = static_cast<int>(std::clamp<int64_t>(cdiv(row.lanes, block), 1, 1 << 10)),
           .multiple = batch.has_contiguous_rows ? multiple_of(row) : 1},
          num_warps};
}

/// Threads that share a row must exchange a value for each element of their vectors. So as few
/// share one as can hold it, as long as they still read whole pairs of sectors.
std::optional<Plan> hold_columns(const Row& row, const Batch& batch) {
  const int values = row.words * (std::max(row.num_held, 1) + (row.may_accumulate ? 2 : 0));
  const int most_warps = row.num_held == 0 && row.element_bytes <= 2 ? 4 : 16;
  int64_t across = 128 * widest_access(row);
  if (!row.has_passes) across = std::min(across, next_power_of_2(batch.adjacent_rows));
  for (int num_warps = 4; num_warps <= most_warps;) {
    Plan plan = cut_columns(row, batch, num_warps, across);
    TilePlan& tiles = plan.tiles;
    // A single pass loses nothing to its masks, and so has fewer variants with them.
    if (row.num_held != 0) tiles.whole = static_cast<int>(row.lanes / tiles.block);
    if (tiles.chunks <= std::max((num_warps < 16 ? 12 : 8) / values, 1)) return plan;
    if (across * row.element_bytes > 64) {
      across /= 2;
    } else {
      num_warps *= 2;
    }
  }
  return std::nullopt;
}

Plan stream_columns(const Row& row, const Batch& batch) {
  // Only here does the batch change the order of a sum: a few long columns could not fill a tile.
  const bool is_long = row.lanes > 8192;
  int64_t across = std::min(128 / row.element_bytes, 64);
  if (is_long || !row.has_passes) across = std::min(across, next_power_of_2(batch.adjacent_rows));
  // Such kernels take many registers, so small programs have the occupancy to hide the latency of
  // their first and last steps.
  Plan plan = cut_columns(row, batch, row.has_further_pass ? 4 : 8, across);
  plan.tiles.chunks = row.may_accumulate || row.num_held > 1 ? 2 : 4;
  plan.tiles.whole = -1;
  const int64_t iterations = row.lanes / (int64_t{plan.tiles.block} * plan.tiles.chunks);
  const int64_t states =
      row.has_further_pass ? max_parts : std::min(max_states / plan.tiles.rows, max_parts);
  int64_t most = states / row.strands;
  // More parts of a short row would add much to the memory that their states take.
  if (!is_long) most = std::min<int64_t>(most, row.has_further_pass ? 16 : 8);
  if (row.may_split) {
    plan.parts = std::clamp<int64_t>(iterations / (is_long || row.strands != 1 ? 8 : 4), 1,
                                     std::max<int64_t>(most, 1));
  }
  return plan;
}

/// A run that starts or ends within a sector is slow to store, so such runs are made long.
Plan write_odd_columns(const Row& row, const Batch& batch) {
  Plan plan =
      cut_columns(row, batch, 4,
                  std::min<int64_t>(512 / row.element_bytes, next_power_of_2(batch.adjacent_rows)));
  plan.tiles.chunks = 2;
  plan.tiles.whole = -1;
  const int64_t iterations = row.lanes / (2 * plan.tiles.block);
  const int64_t wave = 3 * multiprocessors / cdiv(batch.rows, plan.tiles.rows);
  if (row.may_split) plan.parts = std::max<int64_t>(std::min(wave, iterations / 2), 1);
  return plan;
}

//===--- Both ---------------------------------------------------------------------------------===//

/// Whether a thread that sums over rows needs little more than 128 registers.
bool nearly_fits_twice(const Row& row, const Batch& batch, const Plan& plan) {
  const TilePlan& tiles = plan.tiles;
  const int elements = tiles.rows * tiles.block * tiles.chunks / (32 * plan.num_warps);
  return tiles.holds() && tiles.sharing == Sharing::none && tiles.shifts &&
         row.element_bytes == 2 && row.words == 1 && !row.has_dimensions && row.num_held <= 3 &&
         batch.num_moving_inputs <= 2 && elements * (2 + batch.num_sums) <= 72;
}

/// One wave. A multiprocessor has the registers for 8 warps, or for 16 if a thread has few
/// accumulators.
int64_t choose_slices(const Batch& batch, const Plan& plan) {
  const bool is_light =
      plan.tiles.block * plan.tiles.chunks <= 32 * vector || plan.tiles.registers == 128;
  const int64_t warps = is_light ? 16 : 8;
  const int64_t each = std::max<int64_t>(warps / plan.num_warps, 1);
  // A cluster lies within one of at least 7 groups of 16 multiprocessors.
  const int64_t wave = plan.tiles.sharing == Sharing::cluster && plan.parts > 2
                           ? 7 * (16 * each / plan.parts)
                           : multiprocessors * each / plan.parts;
  return std::clamp<int64_t>(wave / (batch.rows / batch.period), 1,
                             cdiv(batch.period, plan.tiles.rows));
}

Plan completed(Plan plan, const Row& row, const Batch& batch, bool may_cluster) {
  TilePlan& tiles = plan.tiles;
  const int64_t states = plan.parts * row.strands;
  const int64_t most =
      std::min<int64_t>(tiles.streams() ? usual_cluster : largest_cluster, row.max_cluster_size);
  if (states != 1 && may_cluster && row.has_passes && row.strands == 1 && plan.parts <= most) {
    tiles.sharing = Sharing::cluster;
  } else if (states != 1) {
    tiles.sharing = Sharing::launches;
    for (tiles.capacity = 16; row.has_passes && tiles.capacity < states;)
      tiles.capacity *= tiles.capacity < 128 ? 2 : 8;
    plan.combines_apart = !row.is_on_cpu && row.has_further_pass &&
                          tiles.rows * tiles.capacity > states_per_thread * 32 * plan.num_warps;
  }
  if (batch.period == 1) return plan;
  if (row.is_on_cpu) {
    plan.slices = slices_for_cpu(cdiv(batch.period, tiles.rows));
    return plan;
  }
  if (nearly_fits_twice(row, batch, plan)) tiles.registers = 128;
  plan.slices = choose_slices(batch, plan);
  return plan;
}

thread_local std::optional<Plan> forced;

Plan fitted(Plan plan, const Row& row, const Batch& batch) {
  TilePlan& tiles = plan.tiles;
  if (!tiles.streams()) plan.parts = cdiv(row.lanes, int64_t{tiles.block} * tiles.chunks);
  // A launch with one program along axis 1 has no clusters, and so cannot exchange anything.
  if (plan.parts == 1 && tiles.sharing == Sharing::cluster) tiles.sharing = Sharing::none;
  tiles.multiple = multiple_of(row);
  if (batch.period != 1) plan.slices = 2;
  return plan;
}

}  // namespace

ForcedPlan::ForcedPlan(const Plan& plan) { forced = plan; }
ForcedPlan::~ForcedPlan() { forced.reset(); }

Plan plan_rows(const Row& row, const Batch& batch) {
  if (forced) return fitted(*forced, row, batch);
  if (row.is_on_cpu) return completed(cut_rows_for_cpu(row), row, batch, /*may_cluster=*/false);
  const auto cut = row.lanes <= 32 * vector ? cut_short_rows : cut_long_rows;
  return completed(cut(row, batch), row, batch, /*may_cluster=*/true);
}

/// One wave of many clusters does not fit where the same programs would, so columns take none.
Plan plan_columns(const Row& row, const Batch& batch) {
  if (forced) return fitted(*forced, row, batch);
  if (row.is_on_cpu)
    return completed(cut_columns_for_cpu(row, batch), row, batch, /*may_cluster=*/false);
  if (!row.has_passes && !row.may_accumulate && row.lanes > 32 && !batch.has_contiguous_rows &&
      batch.adjacent_rows % vector != 0 && batch.adjacent_rows != batch.rows)
    return completed(write_odd_columns(row, batch), row, batch, /*may_cluster=*/false);
  // The states of all strands would crowd out a wide tile.
  const std::optional<Plan> held = row.strands == 1 ? hold_columns(row, batch) : std::nullopt;
  return completed(held ? *held : stream_columns(row, batch), row, batch, /*may_cluster=*/false);
}

}  // namespace kiln::reducing
