// The schedule that gives each program a tile of two dimensions, "across" and "down". It serves
// tensors that are contiguous along different ones, and rows that each start at another alignment.
// It also sums gradients over either dimension.
#pragma once

#include "kernels/schedules/parameters.h"

namespace kiln {

/// How a tensor's address moves along one side of a tile. An output that does not move is summed.
enum class Step : std::uint8_t { none, one, stride };

/// Packs two `Step`s, one across and one down.
enum class Steps : std::uint8_t {};

constexpr Steps steps_of(Step across, Step down) {
  return static_cast<Steps>(1 + static_cast<int>(across) + 3 * static_cast<int>(down));
}
/// Side 0 is across.
constexpr Step step_along(Steps steps, int side) {
  return static_cast<Step>((static_cast<int>(steps) - 1) / (side == 0 ? 1 : 3) % 3);
}

int max_tiled_rank(const Formula::State& formula);

/// A dimension along which a tensor is contiguous, other than the walk's first.
std::optional<std::size_t> transposed_dimension(const FormulaLaunch& launch);

template <class Side>
struct TiledBlock {
  /// The order is across, down, and then the other dimensions.
  using Dimensions = std::array<typename Side::Index, max_walk_rank>;

  Dimensions sizes{};
  Few<Dimensions> strides;
  std::int64_t rank = 0;
  std::array<std::int64_t, 2> extents{};
  bool fast = false;
  Few<Steps> steps;

  void describe(auto& field, const Formula::State& formula) {
    const auto max_rank = static_cast<std::size_t>(max_tiled_rank(formula));
    for (std::size_t dim = 0; dim < max_rank; ++dim) field.index({"size", dim}, sizes[dim]);
    describe_strides(field, formula, strides, 0, max_rank, Specialise::yes);
    field.others();
    field.constant("RANK", rank);
    field.constant("ACROSS", extents[0]);
    field.constant("DOWN", extents[1]);
    field.constant("FAST", fast);
    field.per_tensor("STEPS", steps);
  }
};

void trace_tiled(const KernelArguments& arguments, const TiledBlock<InTrace>& block);

struct Tiling {
  /// Returns a tiling if a tensor is contiguous along a dimension other than the walk's first.
  static std::optional<Tiling> for_transposed(const FormulaLaunch& launch);
  /// Returns a tiling for a large tensor whose rows are contiguous, but neither aligned nor next to
  /// each other.
  static std::optional<Tiling> for_odd_rows(const FormulaLaunch& launch);
  /// Returns a tiling for a call that has summed outputs, if the kernel can take it.
  static std::optional<Tiling> for_sums(const FormulaLaunch& launch);

  /// How much of a dimension of the walk one tile covers.
  std::int64_t extent(std::size_t dim) const {
    return dim == 0 ? across : dim == down_dim ? down : 1;
  }

  /// A summed output of `launch` holds partial sums. `gradients` is the same walk with the
  /// gradients' own strides. Where such a stride is 0, the output has an element for each tile.
  void run(const FormulaLaunch& launch, const Walk& gradients) const;

  std::size_t down_dim;
  std::int64_t across;
  std::int64_t down;
};

}  // namespace kiln
