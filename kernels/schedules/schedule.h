// A schedule turns a formula and a walk over its tensors into launches.
#pragma once

#include "kernels/schedules/walk.h"

namespace kiln {

/// With fewer elements a program, a 16-bit formula waits for the GPU to start programs rather than
/// for memory.
inline constexpr int formula_block_size = 2048;

struct FormulaLaunch {
  Formula::State& formula;
  /// One for each of the formula's parameters.
  std::span<const Argument> arguments;
  /// The inputs and then the outputs, as the walk's strides have them. An output that is null is
  /// not computed.
  Few<const Tensor*> tensors;
  Walk walk;
  bool fast_math;

  /// If it is not 0, a multiple of 16: elements that far apart are added up in the outputs that
  /// are `summed`, which have that many elements.
  std::int64_t step = 0;
  Few<bool> summed = {};

  /// Hands it to the first schedule that applies.
  void run() const;
};

struct Schedule {
  /// Its kernel is named `<formula>.<suffix>`, or with no suffix just as the formula is.
  std::string_view suffix;
  bool (*applies)(const FormulaLaunch& launch);
  KernelDefinition (*define)(const Formula::State& formula);
  void (*launch)(const FormulaLaunch& launch);
};

extern const Schedule dense_schedule;
extern const Schedule tiled_schedule;
extern const Schedule strided_schedule;

inline constexpr std::array schedules{&dense_schedule, &tiled_schedule, &strided_schedule};

/// Whether maths needs to be no better than the fast approximations, for outputs of these dtypes.
bool allows_fast_math(std::span<const DType> outputs);

}  // namespace kiln
