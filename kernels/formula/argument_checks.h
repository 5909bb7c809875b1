// Completes and checks the arguments of a formula's call.
#pragma once

#include "kernels/formula/state.h"

namespace kiln {

/// Appends the defaults of the parameters that are not given. Throws if the count is wrong.
ArgumentList with_defaults(const Formula::State& formula, std::span<const Argument> given);

/// Throws if the formula has a check of its arguments, and that refuses them.
void run_check(const Formula::State& formula, std::span<const Argument> arguments);

/// Returns the device of the tensors. Throws if one is missing, or if their devices differ.
Device check_arguments(const Formula::State& formula, std::span<const Argument> arguments);

}  // namespace kiln
