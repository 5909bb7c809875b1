// The generic variant of the schedules that reduce. It serves every size, stride and alignment, and
// gives a row the bits that its specialised variant would; see kernels/schedules/reducing/block.h.
//
// It is told that variant's plan at run time. The first axis of its tiles counts slots, which are
// threads in effect, and a slot has one vector of each chunk. A slot group is the set of slots that
// reduce one row together. It is as wide as the plan's block, so a program takes many short rows or
// one long one. Each pass is a loop over the chunks, which all but the first find in the cache. The
// group's slots are then added in pairs, by as many steps of a butterfly as the group needs.
//
//     rows      slots  | row 0       | row 1       | ...     A group's slots are neighbours.
//     columns   slots  | 0 1 2 3 ... | 0 1 2 3 ... | ...     Those of neighbouring rows are.
//
// The parts that a cluster would share are more slots of one slot group. Other parts have a slot
// group each and a launch for each pass, and between those a launch of `Form::states` combines
// their states.
#pragma once

#include "kernels/schedules/reducing/lanes.h"

namespace kiln::generic {

using reducing::Level;
using reducing::Use;

/// Says how a kernel accesses memory.
enum class Form : std::uint8_t {
  aligned = 1,  ///< Vectors within rows.
  shifted,      ///< The same, at any alignment. A slot is a warp, whose threads shift them.
  scalar,       ///< Single elements, with any strides.
  columns,      ///< Aligned vectors of neighbouring rows.
  states,       ///< It reads and writes only states.
};

constexpr bool has_clusters(Form form) { return form <= Form::scalar; }

inline constexpr int row_warps = 16;

/// The tiles of one form.
struct Geometry {
  /// `element_bytes` is `Row::element_bytes`.
  Geometry(Form form, int element_bytes, std::span<const std::int64_t> groups);

  /// Returns whether a tensor of that level is accessed in vectors, so that its entries must be
  /// contiguous.
  bool takes_vectors(std::size_t level, bool is_index) const;
  /// In an aligned form, the address and the other strides of such a tensor are multiples of this.
  std::int64_t multiple(std::size_t level, DType dtype) const;
  /// The length of a row must be a multiple of this.
  std::int64_t length_multiple() const;

  /// The lanes of a slot, in all of its ways.
  int width() const { return lanes * ways; }

  Form form;
  /// A slot takes `across` rows, and has `lanes` lanes in each of its ways. Ways are neighbouring
  /// single elements, each in a tile of its own, which share the work of finding their row.
  int across;
  int lanes;
  int ways;
  int slots;
  /// The most chunks in a batch.
  int batch;
  reducing::Lanes tile;
};

/// The most dimensions of rows that fit into the kernel's parameters; 0 if there can be no kernel.
int max_row_rank(const Formula::State& formula);

/// These numbers are below 256, and are packed into one kernel parameter.
enum class Field : std::uint8_t {
  /// The bits of a slot's number from `low` up to `high` tell the members of a slot group apart.
  low,
  high,
  part_bits,  ///< This many of those bits tell the members of one part apart.
  ways,       ///< This many of a slot's ways are used.
  batch,      ///< This many of a batch's chunks are used.
  run_bits,   ///< A run has 2 to this power of batches.
  streams,
  launch,  ///< 0 if one launch makes all passes, and otherwise 1 more than its pass.
};

template <class Where>
struct RowsBlock {
  using Index = Where::Index;
  static constexpr std::size_t max_rank = 3;

  Where::Pointer states{};
  Index length{};
  /// The rows that one slot takes together count as one. With accumulated outputs, each slice of a
  /// period counts as one.
  Index rows{};
  /// This equals `rows`, or `rows * parts` if each pass has a launch of its own.
  Index num_slot_groups{};
  /// These four are as in `reducing::Block`.
  Index period{};
  Index slices{};
  Index parts{};
  Index strands{};
  /// The next four count stretches. A stretch is what one way of a slot has of a chunk. `stretches`
  /// is the length of a row, `step` goes from chunk to chunk of a batch, `run_step` from one run of
  /// batches to the next, and `turn` from one part's start to the next part's.
  Index stretches{};
  Index step{};
  Index run_step{};
  Index turn{};
  Index fields{};
  std::array<Index, max_rank - 1> sizes{};
  /// Each tensor has its stride within a row, followed by its strides between rows.
  Few<std::array<Index, 1 + max_rank>> strides;
  Form form = Form::aligned;
  bool has_clusters = false;
  Approximation approximation = Approximation::none;
  Few<Level> levels;
  Few<Use> uses;

  std::size_t level_of(std::size_t tensor) const {
    return static_cast<std::size_t>(levels[tensor]) - 1;
  }

  void describe(auto& field, const Formula::State& formula) {
    field.pointer("states", states);
    for (const auto& [name, index] : {std::pair{"length", &length},
                                      {"rows", &rows},
                                      {"slot_groups", &num_slot_groups},
                                      {"period", &period},
                                      {"slices", &slices},
                                      {"parts", &parts},
                                      {"strands", &strands},
                                      {"stretches", &stretches},
                                      {"step", &step},
                                      {"run_step", &run_step},
                                      {"turn", &turn},
                                      {"fields", &fields}})
      field.index({name}, *index);
    for (std::size_t dim = 0; dim < sizes.size(); ++dim) field.index({"size", dim}, sizes[dim]);
    const auto rank = static_cast<std::size_t>(max_row_rank(formula));
    describe_strides(field, formula, strides, 0, rank + 1);
    field.others();
    field.constant("FORM", form);
    field.constant("CLUSTERS", has_clusters);
    field.constant("APPROXIMATION", approximation);
    field.per_tensor("LEVEL", levels);
    field.per_tensor("USE", uses);
  }
};

void trace_rows(const KernelArguments& arguments, const RowsBlock<InTrace>& block);

}  // namespace kiln::generic
