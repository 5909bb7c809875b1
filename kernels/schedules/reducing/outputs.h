// What the specialised and the generic reducing kernel both do with a formula's graph.
#pragma once

#include "kernels/schedules/reducing/lanes.h"

namespace kiln::reducing {

/// The graph for a kernel's arguments. Throws if no call has those levels.
const FormulaGraph& graph_of(const KernelArguments& arguments, const Few<Level>& levels);

/// The value to store in an output. `chunk` may be null for one that varies only per row.
Value output_value(const KernelArguments& arguments, const FormulaGraph& graph,
                   const Evaluator& evaluator, std::size_t tensor, const Chunk* chunk);

/// Traces a chunk's assertions for the rows that are `live`. If `chunk` is null, it traces those of
/// the rows themselves.
void check_assertions(const FormulaGraph& graph, const Evaluator& evaluator, const Operand& live,
                      const Chunk* chunk);

}  // namespace kiln::reducing
