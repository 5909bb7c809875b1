// The results of a forward's reductions, which it can save for its backward.
//
// The first few floats that a formula reduces its rows to each have a slot. A forward that saves
// has one more output for each slot, and its backward has one more input. That input replaces each
// of the backward's reductions that is the same expression of the same arguments. So a backward
// that the author wrote reuses them too, wherever it spells a reduction as the forward does.
#pragma once

#include "dsl/formula/graph.h"

namespace kiln {

inline constexpr std::size_t num_saved_slots = 6;

/// The value in each slot that is used. The graph must compute all of the formula's outputs.
std::vector<ValueId> savable_values(const FormulaGraph& forward);

/// Makes the last outputs of a forward the values in its slots.
void save_values(TracedFormula& forward);

/// Has the last inputs of a backward, where they are present, replace the reductions that they
/// hold.
void reuse_values(TracedFormula& backward, const FormulaGraph& forward);

}  // namespace kiln
