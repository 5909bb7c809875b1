// The schedules for formulas that reduce. `rows` serves rows that are contiguous, and `columns`
// those whose neighbours are. They share one kernel, and differ in the shape of its tiles.
//
// A program takes a few rows, and cuts them into chunks. If they fit in registers, the chunks are
// unrolled and each value is computed once. If not, each pass is a loop that loads its inputs
// again, and all but the first find them in the cache.
//
// A long row is split into parts, with a program for each. Those hold or stream their parts in the
// same way. At the end of a pass they combine their states: within a cluster if the GPU has those,
// and otherwise through memory, with a launch for each pass. Each program of the next pass
// then combines the states of its rows. If there are many states, a separate launch combines them
// first.
//
// A row of two dimensions, such as the channels and the pixels of a group, may be better taken as
// one strand for each channel. The kernel treats strands as rows, but combines their states as it
// does those of parts.
//
// A row's bits depend on its plan alone. Each lane adds its element of one chunk after another, the
// lanes are then added in pairs, and so are the parts. Neither alignment nor the layout of a tile
// changes that order; see dsl/ops/scheduling.h.
#pragma once

#include <kiln/maths.h>

#include "kernels/schedules/parameters.h"

namespace kiln::reducing {

/// The widest access has this many 16-bit elements.
inline constexpr std::int64_t vector = 8;

/// The lanes of a vector on the `cpu` device.
inline constexpr int cpu_lanes = 16;

/// A tensor's offset is the sum of two: one from the number of the row, one from the position in
/// it.
enum Side : std::uint8_t { along_rows, within_row };

/// How one of those offsets follows from its index. For a tensor with an entry for each group, the
/// first three count groups in place of elements.
enum class Access : std::uint8_t {
  none = 1,
  flat,        ///< It is the index.
  whole_rows,  ///< It is the index times the length of a row.
  // For the rest, the index is taken apart into coordinates, of which the innermost has a stride of
  unit,     ///< 1,
  repeat,   ///< 0,
  strided,  ///< or any other.
};

enum class Use : std::uint8_t {
  plain = 1,
  aligned,  ///< The strides that are passed for it are multiples of `vector`.
  // The kernel numbers the partial sums of these itself.
  accumulated,  ///< Each program sums it over its rows, and stores one row of partial sums.
  reduced,      ///< Each program sums it over its part of a strand, and stores one partial sum.
};

/// The level is 1 for a span of 1. Each size of group has the next level, and a row has the last.
enum class Level : std::uint8_t {};

/// How the programs that share a row combine their states.
enum class Sharing : std::uint8_t {
  none,
  cluster,
  launches,
  /// No plan has this. It marks a launch between two passes, which only combines their states.
  combining,
};

/// How rows are cut into tiles.
struct TilePlan {
  int rows = 1;    ///< A program works on this many rows at once.
  int block = 1;   ///< A chunk has this many lanes.
  int chunks = 1;  ///< A row, or one iteration of a loop over it, has this many chunks.
  /// This many of the first chunks end within the row. It is -1 if passes are loops.
  int whole = 0;
  /// The length of a row is known to be a multiple of this, which is at most `vector`.
  int multiple = 1;
  /// Whether accesses that are not aligned are shifted vectors, in place of single elements.
  bool shifts = false;
  /// This limits the registers of each thread; 0 sets no limit.
  int registers = 0;
  Sharing sharing = Sharing::none;
  /// For states in memory, this is the most states of a row that a program combines. It is a power
  /// of two, and is 1 if another launch has combined them.
  int capacity = 1;
  /// Whether the lanes are added in pairs. If not, the order is the `cpu` device's own, which is
  /// that of a plan whose chunks have `cpu_lanes`.
  bool is_ordered = true;

  bool streams() const { return whole < 0; }
  /// Whether a row's values stay in registers from one pass to the next.
  bool holds() const { return !streams(); }
  /// The parts of a row take turns, each for this many chunks. So they are equally long, and a held
  /// part has masks in its last turn alone.
  int chunks_per_turn() const { return streams() ? chunks : shifts ? 1 : int{vector} / multiple; }
};

/// The lanes that a group takes, when it and each smaller group are padded to a power of two.
inline std::int64_t lanes_of_group(std::span<const std::int64_t> groups) {
  std::int64_t lanes = 1;
  for (std::int64_t inner = 1; const std::int64_t size : groups)
    lanes *= next_power_of_2(size / std::exchange(inner, size));
  return lanes;
}

/// Returns how many kernel parameters there are for sizes and strides. Few tensors need any, so
/// they share them.
int num_slots(const Formula::State& formula);
inline constexpr int max_slots = 20;

template <class Where>
struct Block {
  using Index = Where::Index;
  using Dimensions = std::array<Index, max_walk_rank>;

  struct Layout {
    /// The rank is 0 if no index is taken apart into coordinates.
    int rank = 0;
    /// Whether the innermost size is a multiple of `vector`.
    bool is_aligned = false;
    Dimensions sizes{};
    Few<Access> access;
    Few<Dimensions> strides;
  };

  /// If states go through memory, this has a u64 for each tile of a state, part and row.
  Where::Pointer states{};
  Index rows{};
  Index length{};
  /// For accumulated outputs, `period` consecutive rows add to one sum, and `slices` programs share
  /// those rows.
  Index period{};
  Index slices{};
  Index parts{};
  /// This many consecutive rows of the kernel make one row of the call.
  Index strands{};
  TilePlan plan;
  /// If states go through memory, this is the pass that the launch makes, or combines the states
  /// of.
  int pass = 0;
  Approximation approximation = Approximation::none;
  std::array<Layout, 2> sides;
  Few<Level> levels;
  Few<Use> uses;

  void describe(auto& field, const Formula::State& formula) {
    field.pointer("states", states);
    field.index({"rows"}, rows, Specialise::yes);
    field.index({"length"}, length, Specialise::yes);
    field.index({"period"}, period, Specialise::yes);
    field.index({"slices"}, slices, Specialise::yes);
    field.index({"parts"}, parts);
    field.index({"strands"}, strands);
    field.others();
    field.constant("ROWS", plan.rows);
    field.constant("BLOCK", plan.block);
    field.constant("CHUNKS", plan.chunks);
    field.constant("WHOLE", plan.whole);
    field.constant("MULTIPLE", plan.multiple);
    field.constant("SHIFTS", plan.shifts);
    field.constant("REGISTERS", plan.registers);
    field.constant("SHARING", plan.sharing);
    field.constant("CAPACITY", plan.capacity);
    field.constant("ORDERED", plan.is_ordered);
    field.constant("PASS", pass);
    field.constant("APPROXIMATION", approximation);
    field.constant("ROW_RANK", sides[along_rows].rank);
    field.constant("COLUMN_RANK", sides[within_row].rank);
    field.constant("ROWS_ALIGNED", sides[along_rows].is_aligned);
    field.constant("COLUMNS_ALIGNED", sides[within_row].is_aligned);
    field.per_tensor("ROW_ACCESS", sides[along_rows].access);
    field.per_tensor("COLUMN_ACCESS", sides[within_row].access);
    field.per_tensor("LEVEL", levels);
    field.per_tensor("USE", uses);

    const auto room = static_cast<std::size_t>(num_slots(formula));
    std::size_t used = 0;
    for_each_slot([&](Index& index) {
      if (used < room) field.index({"slot", used++}, index, Specialise::yes);
    });
    for (Index unused{}; used < room;) field.index({"slot", used++}, unused, Specialise::yes);
  }

  bool accumulates(int depth) const {
    return pass == depth && std::ranges::count(uses, Use::accumulated) != 0;
  }
  /// Whether the grid has one axis, along which the parts of a row follow each other. Where two of
  /// them store to one sector, they then do so while it is in the cache.
  bool has_parts_in_sequence(const FormulaGraph& graph) const {
    return plan.sharing == Sharing::launches && pass == graph.depth() && graph.has_last_pass &&
           !accumulates(graph.depth());
  }

  /// Visits the sizes and strides that the constants do not imply.
  void for_each_slot(const auto& visit) {
    for (Layout& side : sides) {
      const int rank = std::min(side.rank, max_walk_rank);
      for (int dim = 0; dim + 1 < rank; ++dim) visit(side.sizes[dim]);
      side.strides.resize(side.access.size());
      for (std::size_t i = 0; i < side.access.size(); ++i) {
        if (side.access[i] < Access::unit) continue;
        for (int dim = side.access[i] == Access::strided ? 0 : 1; dim < rank; ++dim)
          visit(side.strides[i][dim]);
      }
    }
  }
};

void trace_kernel(const KernelArguments& arguments, const Block<InTrace>& block);

}  // namespace kiln::reducing
