#include "kernels/schedules/reducing/outputs.h"

namespace kiln::reducing {

const FormulaGraph& graph_of(const KernelArguments& arguments, const Few<Level>& levels) {
  Formula::State& formula = arguments.formula;
  const std::vector<std::int64_t> bindings = arguments.formula_bindings();
  const Formula::State::Summary& summary = formula.summary(bindings);
  require(summary.reduces, "this formula does not reduce");
  std::vector<std::int64_t> spans{1};
  spans.insert(spans.end(), summary.groups.begin(), summary.groups.end());
  spans.push_back(row_span);

  std::vector<std::int64_t> input_spans;
  std::uint64_t wanted = 0;
  for (std::size_t i = 0; i < num_tensors(formula); ++i) {
    const auto level = static_cast<std::size_t>(levels[i]);
    require(level >= 1 && level <= spans.size(),
            "LEVEL has a value that no call of the formula uses");
    if (i < formula.inputs.size()) {
      input_spans.push_back(spans[level - 1]);
    } else if (arguments.tensor(i).present()) {
      wanted |= std::uint64_t{1} << (i - formula.inputs.size());
    }
  }
  return formula.graph(bindings, input_spans, wanted);
}

Value output_value(const KernelArguments& arguments, const FormulaGraph& graph,
                   const Evaluator& evaluator, std::size_t tensor, const Chunk* chunk) {
  // The store would round a second time to no effect.
  const TracedFormula::Output& output =
      graph.traced.outputs[tensor - arguments.formula.inputs.size()];
  return evaluator.value(
      output.dtype == arguments.tensor(tensor).dtype() ? output.unrounded : output.value, chunk);
}

void check_assertions(const FormulaGraph& graph, const Evaluator& evaluator, const Operand& live,
                      const Chunk* chunk) {
  for (const Node* assertion : graph.assertions) {
    const ValueId holds = assertion->operands[0];
    if (graph.is_per_row(graph[holds].span) != (chunk == nullptr)) continue;
    const Operand counts = chunk != nullptr ? both(live, chunk->places[0].mask) : live;
    const Value passes =
        evaluator.value(holds, chunk) | (counts.is_literal ? Operand(false) : !counts);
    Tracer::current(assertion->location)
        .emit_effect(Op::assertion, {&passes, 1}, assertion->location)
        .text = assertion->text;
  }
}

}  // namespace kiln::reducing
