#include <algorithm>
#include <charconv>

#include "kernels/formula/call.h"
#include "kernels/formula/masks.h"
#include "kernels/formula/saving.h"
#include "kernels/schedules/lists.h"
#include "kernels/schedules/schedule.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/support/background.h"
#include "runtime/support/roster.h"

namespace kiln {

using Kind = Parameter::Kind;

namespace {

std::vector<std::pair<int, int>> find_copies(TracedFormula backward, std::size_t num_gradients) {
  const FormulaGraph graph(std::move(backward), /*wanted=*/0);
  std::vector<std::pair<int, int>> copies;
  std::vector<ValueId> earlier;
  for (const TracedFormula::Output& output : graph.traced.outputs) {
    const FormulaGraph::Vertex& value = graph[output.unrounded];
    const bool is_widened = value.node != nullptr && value.node->op == Op::cast;
    const std::optional<std::size_t> input = (is_widened ? graph[value.operands[0]] : value).input;
    const auto same =
        static_cast<std::size_t>(std::ranges::find(earlier, value.source) - earlier.begin());
    if (input && *input < num_gradients) {
      copies.emplace_back(earlier.size(), *input);
    } else if (same < earlier.size() && !output.is_absent) {
      copies.emplace_back(earlier.size(), num_gradients + same);
    }
    earlier.push_back(value.source);
  }
  return copies;
}

}  // namespace

std::string FormulaDefinition::signature() const {
  std::string text = KernelDefinition{name, parameters, nullptr}.signature();
  for (const std::string start : {"(", ", "}) {
    for (std::size_t at = 0; (at = text.find(start + "Ptr ", at)) != std::string::npos;)
      text.replace(at + start.size(), 3, "Value");
  }
  for (std::size_t at = 0; const Parameter& parameter : parameters) {
    if (parameter.kind != Kind::pointer) continue;
    at = text.find("Value " + parameter.name, at);
    if (parameter.is_optional) text.replace(at, 5, "std::optional<Value>");
    at = text.find(',', at);
  }
  return text;
}

std::string unused_name(std::string name, std::span<const Parameter> parameters) {
  while (std::ranges::count(parameters, name, &Parameter::name) != 0) name += '_';
  return name;
}

Formula::State::State(FormulaDefinition given)
    : definition(std::move(given)),
      shown_name(definition.name),
      as_kernel{definition.name, definition.parameters, nullptr, definition.location} {
  for (int i = 0; i < std::ssize(definition.parameters); ++i)
    (definition.parameters[i].kind == Kind::pointer ? inputs : others).push_back(i);
  per_channel.resize(inputs.size());
}

void Formula::State::check_count(std::size_t count) const {
  const std::size_t all = definition.parameters.size();
  const std::size_t defaults = annotations.defaults.size();
  const auto needs_tensor = [](const Parameter& parameter) {
    return parameter.kind == Kind::pointer && !parameter.is_optional;
  };
  if (defaults > all ||
      std::ranges::any_of(std::span(definition.parameters).last(defaults), needs_tensor))
    fail("{} has too many defaults", definition.signature());
  if (inputs.empty()) fail("a formula needs a Value parameter");
  if (count > all || count + defaults < all) {
    kiln::refuse("", "{} takes {}{} arguments, not {}", definition.signature(),
                 defaults == 0 ? "" : fmt::format("{} to ", all - defaults), all, count);
  }
}

const Kernel& Formula::State::kernel(const Schedule& schedule) {
  if (&schedule == &dense_schedule) return *dense_kernel;
  return *kernels_.get(0, &schedule,
                       [&] { return std::make_unique<Kernel>(schedule.define(*this)); });
}

std::unique_ptr<AnyFormula> Formula::State::make_derivative(bool from_output) {
  if (from_output && !annotations.backward_from_output)
    fail("it has no backward from its output; call backward, or add a KILN_BACKWARD_FROM_OUTPUT");
  std::vector<Parameter> parameters = definition.parameters;
  for (int i = 0; i < definition.num_outputs; ++i) {
    const std::string name = definition.num_outputs == 1 ? "grad" : fmt::format("grad{}", i);
    parameters.insert(
        parameters.begin() + i,
        {.name = unused_name(name, parameters), .kind = Kind::pointer, .is_optional = true});
  }
  const std::optional<FormulaDefinition>& supplied =
      from_output ? annotations.backward_from_output : annotations.backward;
  FormulaDefinition backward{
      definition.name + (from_output ? ".backward_from_output" : ".backward"),
      parameters,
      static_cast<int>(inputs.size()),
      derivative_body(*this, from_output),
      definition.location,
      definition.reduces};
  if (supplied) check_supplied(*this, *supplied);

  auto formula = std::make_unique<AnyFormula>(std::move(backward), definition.num_outputs);
  State& state = formula->state();
  if (!from_output && num_gradients == 0) state.forward = this;
  state.per_channel = per_channel;
  for (int i = definition.num_outputs; i-- > 0;) {
    state.per_channel.insert(state.per_channel.begin(),
                             num_gradients != 0 && per_channel[num_gradients + i]);
  }
  const Annotations::Check& check = from_output && annotations.check_from_output
                                        ? annotations.check_from_output
                                        : annotations.check;
  formula->annotate([&](Annotations& inherited) {
    inherited.defaults = annotations.defaults;
    inherited.positions = annotations.positions;
    if (!check) return;
    inherited.check = [check, skipped = definition.num_outputs](std::span<const Argument> all) {
      return check(all.subspan(skipped));
    };
  });
  return formula;
}

const AnyFormula& Formula::State::derivative(bool from_output) {
  return *derivatives_.get(0, from_output, [&] { return make_derivative(from_output); });
}

const AnyFormula& Formula::State::with_tensor_scalars() {
  return *with_tensor_scalars_.get([&] {
    FormulaDefinition changed = definition;
    changed.name += ".tensor_scalars";
    changed.body = tensor_scalars_body(*this);
    for (Parameter& parameter : changed.parameters) {
      if (parameter.kind == Kind::scalar) parameter.kind = Kind::pointer;
    }
    auto formula = std::make_unique<AnyFormula>(std::move(changed));
    formula->annotate([&](Annotations& its) { its.per_channel = annotations.per_channel; });
    return formula;
  });
}

const AnyFormula& Formula::State::with_numbers(std::uint64_t numbers) {
  return *with_numbers_.get(0, numbers, [&] {
    FormulaDefinition changed = definition;
    changed.name += fmt::format(".numbers{}", numbers);
    changed.body = numbers_body(*this, numbers);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if ((numbers >> i & 1) == 0) continue;
      changed.parameters[inputs[i]].is_optional = true;
      changed.parameters.push_back({unused_name(input_name(i), changed.parameters), Kind::scalar});
    }
    auto formula = std::make_unique<AnyFormula>(std::move(changed), num_gradients);
    formula->state().per_channel = per_channel;
    formula->state().shown_name = shown_name;
    return formula;
  });
}

const AnyFormula& Formula::State::with_index() {
  return *with_index_.get([&] {
    FormulaDefinition changed = definition;
    changed.name += ".indexed";
    changed.body = indexed_body(*this);
    changed.parameters.push_back({unused_name("index", changed.parameters), Kind::pointer});
    changed.is_indexed = true;
    auto formula = std::make_unique<AnyFormula>(std::move(changed), num_gradients);
    formula->state().per_channel = per_channel;
    formula->state().per_channel.push_back(false);
    formula->state().shown_name = shown_name;
    return formula;
  });
}

const AnyFormula& Formula::State::with_saved() {
  return *with_saved_.get([&] { return define_with_saved(*this); });
}

const AnyFormula& Formula::State::with_mask() {
  return *with_mask_.get([&] { return define_masked(*this); });
}

SavedSlots Formula::State::saved_slots(std::span<const std::int64_t> bindings,
                                       std::span<const std::int64_t> spans) {
  return saved_slots_.get(0, &graph(bindings, spans, all_outputs),
                          [&] { return choose_slots(*this, bindings, spans); });
}

const Kernel& Formula::State::list_kernel() {
  return *list_kernel_.get([&] { return std::make_unique<Kernel>(define_list_kernel(*this)); });
}

const Formula::State::Summary& Formula::State::summary(std::span<const std::int64_t> bindings) {
  const IntegersView key{bindings};
  return summaries_.get(key.hash(), key, [&] {
    TracedFormula traced = trace_alone(*this, bindings, std::vector(inputs.size(), row_span));
    Summary summary;
    for (const TracedFormula::Output& output : traced.outputs) {
      if (!output.is_absent) summary.reached |= std::uint64_t{1} << summary.output_dtypes.size();
      summary.output_dtypes.push_back(output.dtype);
    }
    summary.reduces = traced.reduces;
    summary.uses_index = traced.uses_index && !definition.is_indexed;
    summary.packed_inputs = traced.packed_inputs;
    summary.groups = traced.groups;
    if (summary.reduces && num_gradients != 0)
      summary.copies = find_copies(std::move(traced), num_gradients);
    return summary;
  });
}

const FormulaGraph& Formula::State::graph(std::span<const std::int64_t> bindings,
                                          std::span<const std::int64_t> spans,
                                          std::uint64_t wanted) {
  boost::container::small_vector<std::int64_t, 32> all(bindings.begin(), bindings.end());
  all.insert(all.end(), spans.begin(), spans.end());
  all.push_back(static_cast<std::int64_t>(wanted & ~(all_outputs << definition.num_outputs)));
  const IntegersView key{span_of(all)};
  return *graphs_.get(key.hash(), key, [&] {
    TracedFormula traced = trace_alone(*this, bindings, spans);
    if (rewrite) rewrite(traced, bindings, spans);
    return std::make_unique<FormulaGraph>(std::move(traced), wanted);
  });
}

const Kernel* Formula::State::find_part(std::string_view suffix) {
  if (constexpr std::string_view stem = "numbers"; suffix.starts_with(stem)) {
    std::uint64_t numbers = 0;
    const bool is_whole =
        std::from_chars(suffix.begin() + stem.size(), suffix.end(), numbers).ptr == suffix.end();
    return is_whole && numbers != 0 && numbers >> inputs.size() == 0
               ? &with_numbers(numbers).kernel()
               : nullptr;
  }
  if (suffix == "indexed") return &with_index().kernel();
  if (suffix == "saved" && definition.reduces) return &with_saved().kernel();
  if (suffix == "masked") return &with_mask().kernel();
  if (suffix == "lists") return &list_kernel();
  if (suffix == "tensor_scalars") return &with_tensor_scalars().kernel();
  for (const Schedule* schedule : schedules) {
    if (!suffix.empty() && suffix == schedule->suffix) return &kernel(*schedule);
  }
  for (const Schedule* schedule : generic_schedules) {
    if (suffix == schedule->suffix) return &kernel(*schedule);
  }
  if (suffix == "backward") return &derivative(false).kernel();
  if (const Fusion* fusion = find_fusion(suffix))
    return &fusion->with(*formula_of(&*dense_kernel)).kernel;
  return suffix == "backward_from_output" ? &derivative(true).kernel() : nullptr;
}

bool Formula::define(FormulaDefinition definition, std::size_t num_gradients,
                     const char* headers) const {
  if (state_ != nullptr) state().fail("it is defined twice");
  auto made = std::make_unique<State>(std::move(definition));
  made->num_gradients = num_gradients;
  made->dense_kernel.emplace(dense_schedule.define(*made), headers);
  state_ = made.release();
  Roster<Formula>::add(this);
  return annotate([](Annotations&) {});
}

Formula::~Formula() {
  background::cancel();
  Roster<Formula>::remove(this);
  if (state_ == nullptr || !has_static_storage(this)) {
    delete state_;
    return;
  }
  // Its kernels can no longer be found, as their code may be about to be unloaded.
  Roster<Kernel>::remove_if([&, parts = name() + "."](const Kernel* other) {
    return other == &kernel() || other->name().starts_with(parts);
  });
}

const FormulaDefinition& Formula::definition() const { return state().definition; }
const Kernel& Formula::kernel() const { return *state().dense_kernel; }
const AnyFormula& Formula::derivative() const { return state().derivative(false); }
const AnyFormula& Formula::derivative_from_output() const { return state().derivative(true); }
std::span<const Argument> Formula::defaults() const { return state().annotations.defaults; }

bool Formula::has_derivative_from_output() const {
  return state().annotations.backward_from_output.has_value();
}

// This runs before `main`, where nothing can be caught. So mistakes are found at the first call.
bool Formula::annotate(const std::function<void(Annotations&)>& change) const {
  change(state().annotations);
  for (auto* supplied :
       {&state().annotations.backward, &state().annotations.backward_from_output}) {
    if (*supplied) (*supplied)->reduces = definition().reduces;
  }
  for (std::size_t i = 0; i < state().inputs.size(); ++i) {
    if (state().input_name(i) == state().annotations.per_channel) state().per_channel[i] = true;
  }

  std::vector<Config::Item> preset{
      {kernel().definition().parameters.back().name, formula_block_size}};
  const std::vector<Parameter>& parameters = definition().parameters;
  for (std::size_t i = 1; i <= std::min(defaults().size(), parameters.size()); ++i) {
    const Parameter& parameter = parameters[parameters.size() - i];
    if (parameter.is_constant())
      preset.emplace_back(parameter.name, defaults()[defaults().size() - i]);
  }
  const std::scoped_lock lock(kernel().state().presets_mutex);
  kernel().state().presets = {Config(std::move(preset))};
  return true;
}

}  // namespace kiln
