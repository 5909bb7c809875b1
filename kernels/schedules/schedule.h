// A schedule turns a formula and a walk over its tensors into launches.
#pragma once

#include "dsl/formula/evaluator.h"
#include "kernels/schedules/walk.h"

namespace kiln {

/// With fewer elements in each program, a 16-bit formula waits for the GPU to start programs rather
/// than for memory.
inline constexpr int formula_block_size = 2048;

struct FormulaLaunch {
  Formula::State& formula;
  /// There is an argument for each of the formula's parameters.
  std::span<const Argument> arguments;
  /// The inputs and then the outputs, as the walk's strides have them. An input that is null is
  /// absent, and an output that is null is not computed.
  Few<const Tensor*> tensors;
  Walk walk;
  bool fast_math = false;

  /// A step other than 0 is a multiple of 16. Elements that are this far apart are added up in the
  /// outputs that are `summed`, which have this many elements.
  std::int64_t step = 0;
  Few<bool> summed = {};

  /// Describes a call that reduces. The launch's `walk` then has only the dimensions that count
  /// rows.
  struct Reduced {
    const FormulaGraph* graph;
    /// This is the rank of the call's shape.
    int rank;
    /// The dimensions within a row. None of them crosses the end of a group.
    Walk columns;
    /// There is a span for each tensor.
    Few<std::int64_t> spans;
    Approximation approximation;
    /// Whether an output is also an input.
    bool in_place;
  };
  std::optional<Reduced> reduced = std::nullopt;

  /// If there is a `step`, this divides it, and elements of the summed outputs that are this far
  /// apart belong to the same sum.
  std::int64_t period = 0;

  Device device() const;
  /// Runs the launch with the first schedule that applies, or with a generic schedule in its place.
  void run() const;
  /// These run the first specialised or generic schedule that applies. `run_generic` throws a
  /// `CacheMiss` if none does.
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

/// The fast approximations are accurate enough for outputs of these dtypes.
inline bool is_narrow_float(DType dtype) { return dtype.is_float() && dtype.size() <= 2; }

}  // namespace kiln
