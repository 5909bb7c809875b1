// What operators need of a call on tensors, beyond `Formula::call`.
#pragma once

#include "kernels/formula/call_shape.h"

namespace kiln {

inline constexpr std::uint64_t all_outputs = ~std::uint64_t{0};

/// `Formula::call`, for the outputs whose bits are set. `element_index` counts from `first_index`.
/// `dtypes` has one for each output, or is empty to leave them to the formula.
std::vector<Tensor> call_for(const Formula& formula, std::span<const Argument> arguments,
                             const FormulaOptions& options, std::uint64_t wanted,
                             std::int64_t first_index = 0, std::span<const DType> dtypes = {});

/// Describes what a call would do.
struct CallOutline {
  /// This is the formula that would run. If numbers stand for tensors, it is the form that takes
  /// them.
  Formula::State& formula;
  const Formula::State::Summary& summary;
  ArgumentList arguments;
  /// These give each result's index among the formula's outputs, and its dtype.
  Few<std::size_t> outputs;
  Few<DType> dtypes;
};

/// Throws what the call would, but does not make it.
CallOutline outline_of(const Formula& formula, std::span<const Argument> arguments,
                       const FormulaOptions& options);

/// Takes all of the formula's arguments, and throws if one is of the wrong kind.
const Formula::State::Summary& summary_of(const Formula& formula,
                                          std::span<const Argument> arguments);

/// Takes the arguments of `summary_of`, and returns a bit for each tensor whose elements the wanted
/// outputs need.
std::uint64_t inputs_read(const Formula& formula, std::span<const Argument> arguments,
                          std::uint64_t wanted);

/// The shape of a call, and the span of each of its outputs. The values of scalars are not checked.
std::pair<CallShape, Few<std::int64_t>> shape_of_call(const Formula& formula,
                                                      std::span<const Argument> arguments,
                                                      const FormulaOptions& options);

const Formula& derivative_of_order(const Formula& formula, int order);

}  // namespace kiln
