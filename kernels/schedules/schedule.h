// A schedule turns a formula and a walk over its tensors into launches.
#pragma once

#include "dsl/formula/evaluator.h"
#include "kernels/schedules/walk.h"

namespace kiln {

/// With fewer elements a program, a 16-bit formula waits for the GPU to start programs rather than
/// for memory.
inline constexpr int formula_block_size = 2048;

struct FormulaLaunch {
  Formula::State& formula;
  /// One for each of the formula's parameters.
  std::span<const Argument> arguments;
  /// The inputs and then the outputs, as the walk's strides have them. An input that is null is
  /// absent, and an output that is null is not computed.
  Few<const Tensor*> tensors;
  Walk walk;
  bool fast_math = false;

  /// If it is not 0, a multiple of 16: elements that far apart are added up in the outputs that
  /// are `summed`, which have that many elements.
  std::int64_t step = 0;
  Few<bool> summed = {};

  /// For a call that reduces. Its `walk` then has only the dimensions that count rows.
  struct Reduced {
    const FormulaGraph* graph;
    /// That of the call's shape.
    int rank;
    /// The dimensions within a row. None of them crosses the end of a group.
    Walk columns;
    /// One for each tensor.
    Few<std::int64_t> spans;
    Approximation approximation;
    /// Whether an output is also an input.
    bool in_place;
  };
  std::optional<Reduced> reduced = std::nullopt;

  /// With a `step`, the divisor of it after which those outputs' elements add to the same sums.
  std::int64_t period = 0;

  Device device() const;
  /// Hands it to the first schedule that applies, or to a generic one in that one's place.
  void run() const;
  /// Each takes the first that applies of its kind. `run_generic` throws a `CacheMiss` if none
  /// does.
  void run_specialised() const;
  void run_generic() const;
  /// Runs it once for each index of its shortest dimension.
  void run_in_slices() const;
  /// Runs the generic variant on each half of the walk's longest dimension.
  void run_generic_in_halves() const;
};

struct Schedule {
  /// Its kernel is named `<formula>.<suffix>`, or with no suffix just as the formula is.
  std::string_view suffix;
  bool (*applies)(const FormulaLaunch& launch);
  KernelDefinition (*define)(Formula::State& formula);
  void (*launch)(const FormulaLaunch& launch);
};

extern const Schedule columns_schedule;
extern const Schedule rows_schedule;
extern const Schedule dense_schedule;
extern const Schedule tiled_schedule;
extern const Schedule lines_schedule;
extern const Schedule strided_schedule;
extern const Schedule generic_rows_schedule;
extern const Schedule generic_schedule;

inline constexpr std::array schedules{&columns_schedule, &rows_schedule,  &dense_schedule,
                                      &tiled_schedule,   &lines_schedule, &strided_schedule};
inline constexpr std::array generic_schedules{&generic_rows_schedule, &generic_schedule};

/// Outputs of these dtypes need maths that is no better than the fast approximations.
inline bool is_narrow_float(DType dtype) { return dtype.is_float() && dtype.size() <= 2; }

}  // namespace kiln
