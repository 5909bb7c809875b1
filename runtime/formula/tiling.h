// When a call is cut into tiles of two dimensions, and the launch of the tiled kernel.
#pragma once

#include "runtime/formula/launch.h"

namespace kiln {

struct Tiling {
  /// For a tensor that is contiguous along another dimension than the walk's first; else nothing.
  static std::optional<Tiling> for_transposed(const FormulaLaunch& launch);
  /// For a call that has summed outputs; nothing if the kernel cannot take it.
  static std::optional<Tiling> for_sums(const FormulaLaunch& launch);

  /// How much of a dimension of the walk one tile covers.
  std::int64_t extent(std::size_t dim) const {
    return dim == 0 ? across : dim == down_dim ? down : 1;
  }

  /// A summed output of `launch` holds partial sums: where `gradients`, the same walk with the
  /// gradients' own strides, has the stride 0, it has an element for each tile.
  void run(const FormulaLaunch& launch, const Walk& gradients) const;

  std::size_t down_dim;
  std::int64_t across;
  std::int64_t down;
};

}  // namespace kiln
