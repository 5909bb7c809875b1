// The generic variant of the elementwise schedules. It serves every size, stride and alignment: a
// branch for each tensor chooses between vectors and single elements.
#pragma once

#include "kernels/schedules/parameters.h"

namespace kiln::generic {

enum class Pattern : std::uint8_t {
  runs = 1,  ///< Each thread takes an aligned vector of the innermost dimension.
  lines,     ///< Each warp takes a stretch of that dimension, at any alignment.
  tiles,     ///< Each program takes a tile of two dimensions, for transposed tensors.
};

/// Returns the extents of a tile, down and across. Except in `Pattern::tiles`, each row of a tile
/// is one vector or one stretch.
constexpr std::array<std::int64_t, 2> extents_of(Pattern pattern) {
  const std::int64_t across = pattern == Pattern::runs ? 8 : pattern == Pattern::lines ? 256 : 64;
  return {formula_block_size / across, across};
}

/// In `Pattern::runs`, a tensor's address and outer strides must be multiples of this.
constexpr std::int64_t vector_multiple(DType dtype) { return std::min(8, 16 / dtype.size()); }

inline constexpr int elementwise_warps = 8;

/// The most dimensions that fit into the kernel's parameters; 0 if there can be no kernel.
int max_elementwise_rank(const Formula::State& formula);

template <class Side>
struct ElementwiseBlock {
  static constexpr std::size_t max_rank = 4;
  using Dimensions = std::array<typename Side::Index, max_rank>;

  /// A bit for each tensor that is accessed in vectors.
  Side::Index vectors{};
  Dimensions sizes{};
  Few<Dimensions> strides;
  Pattern pattern = Pattern::runs;
  bool fast = false;

  void describe(auto& field, const Formula::State& formula) {
    const auto rank = static_cast<std::size_t>(max_elementwise_rank(formula));
    field.index({"vectors"}, vectors);
    for (std::size_t dim = 0; dim < rank; ++dim) field.index({"size", dim}, sizes[dim]);
    describe_strides(field, formula, strides, 0, rank);
    field.others();
    field.constant("PATTERN", pattern);
    field.constant("FAST", fast);
  }
};

void trace_elementwise(const KernelArguments& arguments, const ElementwiseBlock<InTrace>& block);

}  // namespace kiln::generic
