#include "kernels/formula/saving.h"

#include <kiln/language.h>

#include "dsl/formula/saved_values.h"
#include "kernels/formula/call.h"
#include "kernels/schedules/reducing/block.h"

namespace kiln {
namespace {

using std::int64_t;

std::unique_ptr<AnyFormula> define_saving(Formula::State& forward) {
  FormulaDefinition changed = forward.definition;
  changed.name += ".saved";
  changed.num_outputs += num_saved_slots;
  changed.body = [&forward](std::span<const Binding> bindings, std::span<const Value> values) {
    Results results = forward.apply(bindings, values);
    results.insert(results.end(), num_saved_slots, zeros({}, f32));
    return results;
  };
  auto formula = std::make_unique<AnyFormula>(std::move(changed));
  formula->state().rewrite = [](TracedFormula& traced, auto, auto) { save_values(traced); };
  return formula;
}

std::unique_ptr<AnyFormula> define_reusing(Formula::State& backward) {
  FormulaDefinition changed = backward.definition;
  changed.name += ".saved";
  for (std::size_t slot = 0; slot < num_saved_slots; ++slot) {
    changed.parameters.push_back(
        {.name = unused_name(fmt::format("saved{}", slot), changed.parameters),
         .kind = Parameter::Kind::pointer,
         .is_optional = true});
  }
  const auto without_slots = [](auto all) { return all.first(all.size() - num_saved_slots); };
  changed.body = [&backward, without_slots](std::span<const Binding> bindings,
                                            std::span<const Value> values) -> Results {
    return backward.apply(without_slots(bindings), without_slots(values));
  };
  auto formula = std::make_unique<AnyFormula>(std::move(changed), backward.num_gradients);
  formula->state().rewrite = [&backward, without_slots](TracedFormula& traced, auto bindings,
                                                        auto spans) {
    const std::size_t skipped = backward.num_gradients;
    reuse_values(traced,
                 backward.forward->graph(without_slots(bindings).subspan(skipped),
                                         without_slots(spans).subspan(skipped), all_outputs));
  };
  return formula;
}

}  // namespace

std::unique_ptr<AnyFormula> define_with_saved(Formula::State& formula) {
  if (formula.num_gradients != 0 && formula.forward == nullptr)
    formula.fail("only a first derivative that takes the forward's inputs can reuse saved values");
  auto made = formula.num_gradients == 0 ? define_saving(formula) : define_reusing(formula);
  Formula::State& state = made->state();
  state.per_channel = formula.per_channel;
  state.per_channel.resize(state.inputs.size());
  state.shown_name = formula.shown_name;
  return made;
}

SavedSlots choose_slots(Formula::State& forward, std::span<const int64_t> bindings,
                        std::span<const int64_t> spans) try {
  const FormulaGraph& graph = forward.graph(bindings, spans, all_outputs);
  const std::vector<ValueId> values = savable_values(graph);
  if (values.empty()) return {};
  Formula::State& backward = forward.derivative(false).state();
  Formula::State& reusing = backward.with_saved().state();
  if (reducing::num_slots(reusing) < reducing::max_slots / 2) return {};

  std::vector<int64_t> all_bindings;
  std::vector<int64_t> all_spans;
  for (const TracedFormula::Output& output : graph.traced.outputs) {
    all_bindings.push_back(Binding(output.dtype).value());
    all_spans.push_back(output.span);
  }
  all_bindings.insert(all_bindings.end(), bindings.begin(), bindings.end());
  all_spans.insert(all_spans.end(), spans.begin(), spans.end());
  const int depth = backward.graph(all_bindings, all_spans, all_outputs).depth();

  SavedSlots slots{.dtype = graph.dtype(values[0])};
  for (std::size_t slot = 0; slot < num_saved_slots; ++slot) {
    const bool fits = slot < values.size() && graph.dtype(values[slot]) == slots.dtype;
    all_bindings.push_back((fits ? Binding(slots.dtype) : Binding::absent()).value());
    all_spans.push_back(row_span);
  }
  const FormulaGraph& shorter = reusing.graph(all_bindings, all_spans, all_outputs);
  if (shorter.depth() == depth) return {};
  for (const ValueId id : shorter.passes[0].per_row) {
    if (const auto input = shorter[id].input; input >= backward.inputs.size())
      slots.used |= std::uint64_t{1} << (*input - backward.inputs.size());
  }
  return slots;
} catch (const KernelError&) {
  // A formula with no derivative is an error only when its backward is called.
  return {};
}

}  // namespace kiln
