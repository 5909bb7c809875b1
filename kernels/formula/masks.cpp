#include "kernels/formula/masks.h"

#include <kiln/language.h>

#include <bit>
#include <ranges>
#include <set>

#include "dsl/unsigned_dtype.h"
#include "kernels/formula/arguments.h"

namespace kiln {
namespace {

/// With more, a mask would be as large as a tensor of fp8.
constexpr std::size_t max_conditions = 4;

/// The values that `result` is computed from, other than through one of `cuts`.
std::set<ValueId> sources_of(const Region& region, ValueId result,
                             std::span<const ValueId> cuts = {}) {
  std::set sources{result};
  for (const Node& node : region.nodes | std::views::reverse) {
    if (!node.results.empty() && sources.contains(node.results[0]) &&
        std::ranges::count(cuts, node.results[0]) == 0)
      sources.insert(node.operands.begin(), node.operands.end());
  }
  return sources;
}

/// The trace of a backward, and the comparisons through which its input reaches its result.
struct CutBackward {
  /// `values` are the backward's arguments.
  CutBackward(const Formula::State& backward, std::span<const Binding> bindings,
              std::span<const Value> values) {
    Tracer& tracer = Tracer::current(backward.definition.location);
    // The nodes so far are the kernel's own, which may have branches.
    const std::size_t first = tracer.scope().region.nodes.size();
    gradient = backward.apply(bindings, values)[0];
    const Region& region = tracer.scope().region;
    const ValueId x = Tracer::id_of(values[backward.inputs[1]]);
    const auto is_boolean = [&](ValueId id) { return tracer.value_of(id).dtype() == boolean; };
    for (const ValueId id : sources_of(region, Tracer::id_of(gradient))) {
      if (!is_boolean(id)) continue;
      const std::set<ValueId> sources = sources_of(region, id, conditions);
      if (sources.contains(x) && !sources.contains(Tracer::id_of(values[0])))
        conditions.push_back(id);
    }
    const auto has_regions = [](const Node& node) { return !node.regions.empty(); };
    if (conditions.empty() || conditions.size() > max_conditions ||
        std::ranges::any_of(std::span(region.nodes).subspan(first), has_regions) ||
        sources_of(region, Tracer::id_of(gradient), conditions).contains(x))
      backward.fail(
          "it needs more than a few conditions on its input, so no mask can replace the input");
  }

  Value gradient;
  std::vector<ValueId> conditions;
};

Value bit_place(const Value& like, std::int64_t group) {
  return cast(math::position(like, Groups{group}), u32);
}

Results trace_with_mask(Formula::State& forward, std::span<const Binding> bindings,
                        std::span<const Value> values) {
  const std::int64_t group = bindings.back().value();
  std::vector<Binding> all_bindings(bindings.begin(), bindings.end() - 1);
  std::vector<Value> all(values.begin(), values.end() - 1);
  const Value y = forward.apply(all_bindings, all)[0];
  all_bindings.insert(all_bindings.begin(), Binding(y.dtype()));
  all.insert(all.begin(), zeros(y.shape(), y.dtype()));
  Tracer& tracer = Tracer::current(forward.definition.location);
  tracer.set_span(all[0], tracer.span(y));
  const CutBackward cut(forward.derivative(false).state(), all_bindings, all);
  Value code = cast(tracer.value_of(cut.conditions[0]), u32);
  for (std::size_t k = 1; k < cut.conditions.size(); ++k)
    code = code | cast(tracer.value_of(cut.conditions[k]), u32)
                      << static_cast<std::int64_t>(k) * group;
  if (group == 1) return {y, cast(code, u8)};
  const DType dtype = unsigned_dtype(static_cast<int>(std::bit_ceil(cut.conditions.size())));
  return {y, cast(sum(code << bit_place(code, group), Groups{group}), dtype)};
}

Results trace_from_mask(const Formula::State& backward, std::span<const Binding> bindings,
                        std::span<const Value> values) {
  const std::int64_t group = bindings.back().value();
  std::vector<Value> all(values.begin(), values.end() - 2);
  Value& x = all[backward.inputs[1]];
  const Value code = group == 1 ? cast(x, u32) : cast(x, u32) >> bit_place(x, group);
  std::array<ValueId, max_conditions> saved{};
  for (std::size_t k = 0; k < saved.size(); ++k)
    saved[k] = Tracer::id_of((code >> static_cast<std::int64_t>(k) * group & 1) != 0);
  x = zeros(x.shape(), bindings.end()[-2].dtype());
  Tracer& tracer = Tracer::current(backward.definition.location);
  tracer.set_span(x, tracer.span(code));
  const CutBackward cut(backward, bindings.first(all.size()), all);
  for (Node& node : tracer.scope().region.nodes) {
    for (std::size_t k = 0; k < cut.conditions.size(); ++k)
      std::ranges::replace(node.operands, cut.conditions[k], saved[k]);
  }
  return cut.gradient;
}

}  // namespace

std::unique_ptr<AnyFormula> define_masked(Formula::State& formula) {
  const bool is_backward = formula.forward != nullptr;
  const Formula::State& forward = is_backward ? *formula.forward : formula;
  if (forward.inputs.size() != 1 || forward.definition.num_outputs != 1 ||
      forward.num_gradients != 0 || forward.definition.reduces)
    formula.fail("only an elementwise formula with one tensor and one output can have a mask");
  FormulaDefinition changed = formula.definition;
  changed.name += ".masked";
  changed.reduces = true;
  changed.num_outputs = is_backward ? 1 : 2;
  for (Parameter parameter : is_backward ? parameters_of<DType, int>("DType dtype, int group")
                                         : parameters_of<int>("int group")) {
    parameter.name = unused_name(parameter.name, changed.parameters);
    changed.parameters.push_back(parameter);
  }
  changed.body = [&formula, is_backward](auto bindings, auto values) {
    return is_backward ? trace_from_mask(formula, bindings, values)
                       : trace_with_mask(formula, bindings, values);
  };
  auto made = std::make_unique<AnyFormula>(std::move(changed));
  made->state().shown_name = formula.shown_name;
  made->annotate([&](Formula::Annotations& its) { its.check = formula.annotations.check; });
  return made;
}

}  // namespace kiln
