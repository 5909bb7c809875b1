// From a walk over tensors to the launch of one of a formula's kernels.
#pragma once

#include "runtime/formula/walk.h"

namespace kiln {

struct FormulaLaunch {
  Formula::State& formula;
  /// One for each of the formula's parameters.
  std::span<const Argument> arguments;
  /// The inputs and then the outputs, as the walk's strides have them. An output may be null.
  Few<const Tensor*> tensors;
  Walk walk;
  bool fast_math;

  /// If it is not 0, a multiple of 16: elements that far apart are added up in the outputs that
  /// are `summed`, which have that many elements.
  std::int64_t step = 0;
  Few<bool> summed = {};

  void run() const;
};

}  // namespace kiln
