// Calls in which a forward saves its rows' reductions, and its backward reuses them. See
// dsl/formula/saved_values.h.
#pragma once

#include "kernels/formula/state.h"

namespace kiln {

/// The definition of `formula.with_saved()`.
std::unique_ptr<AnyFormula> define_with_saved(Formula::State& formula);

/// The slots that spare the backward a pass over its rows. It takes the forward's bindings and
/// spans.
SavedSlots choose_slots(Formula::State& forward, std::span<const std::int64_t> bindings,
                        std::span<const std::int64_t> spans);

/// A shorter row is cheaper to reduce again than its values are to store and load.
inline constexpr std::int64_t min_saved_length = 128;

}  // namespace kiln
