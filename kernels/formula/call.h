// What operators need of a call on tensors, beyond `Formula::call`.
#pragma once

#include "kernels/formula/call_shape.h"

namespace kiln {

/// `Formula::call`, for the outputs whose bits are set.
std::vector<Tensor> call_for(const Formula& formula, std::span<const Argument> arguments,
                             const FormulaOptions& options, std::uint64_t wanted);

/// Takes all of the formula's arguments, and throws if one is of the wrong kind.
const Formula::State::Summary& summary_of(const Formula& formula,
                                          std::span<const Argument> arguments);

/// The shape of a call, and the span of each of its outputs.
std::pair<CallShape, Few<std::int64_t>> shape_of_call(const Formula& formula,
                                                      std::span<const Argument> arguments,
                                                      const FormulaOptions& options);

const Formula& derivative_of_order(const Formula& formula, int order);

}  // namespace kiln
