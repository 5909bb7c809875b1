#include <algorithm>

#include "kernels/formula/state.h"
#include "kernels/schedules/schedule.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/support/roster.h"

namespace kiln {

using Kind = Parameter::Kind;

std::string FormulaDefinition::signature() const {
  std::string text = KernelDefinition{name, parameters, nullptr}.signature();
  for (const std::string start : {"(", ", "}) {
    for (std::size_t at = 0; (at = text.find(start + "Ptr ", at)) != std::string::npos;)
      text.replace(at + start.size(), 3, "Value");
  }
  return text;
}

std::string unused_name(std::string name, std::span<const Parameter> parameters) {
  while (std::ranges::count(parameters, name, &Parameter::name) != 0) name += '_';
  return name;
}

Formula::State::State(FormulaDefinition given)
    : definition(std::move(given)),
      as_kernel{definition.name, definition.parameters, nullptr, definition.location} {
  for (int i = 0; i < std::ssize(definition.parameters); ++i)
    (definition.parameters[i].kind == Kind::pointer ? inputs : others).push_back(i);
  per_channel.resize(inputs.size());
}

void Formula::State::check_count(std::size_t count) const {
  const std::size_t all = definition.parameters.size();
  const std::size_t defaults = annotations.defaults.size();
  if (defaults > others.size()) fail("{} has too many defaults", definition.signature());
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

std::unique_ptr<AnyFormula> Formula::State::make_derivative(bool from_output) const {
  if (from_output && !annotations.backward_from_output)
    fail("it has no backward from its output; call backward, or add a KILN_BACKWARD_FROM_OUTPUT");
  std::vector<Parameter> parameters = definition.parameters;
  for (int i = 0; i < definition.num_outputs; ++i) {
    const std::string name = definition.num_outputs == 1 ? "grad" : fmt::format("grad{}", i);
    parameters.insert(parameters.begin() + i, {unused_name(name, parameters), Kind::pointer});
  }
  const std::optional<FormulaDefinition>& supplied =
      from_output ? annotations.backward_from_output : annotations.backward;
  FormulaDefinition backward{
      definition.name + (from_output ? ".backward_from_output" : ".backward"), parameters,
      static_cast<int>(inputs.size()), derivative_body(*this, from_output), definition.location};
  if (supplied) check_supplied(*this, *supplied);

  auto formula = std::make_unique<AnyFormula>(std::move(backward), definition.num_outputs);
  State& state = formula->state();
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

const Kernel* Formula::State::find_part(std::string_view suffix) {
  if (suffix == "tensor_scalars") return &with_tensor_scalars().kernel();
  for (const Schedule* schedule : schedules) {
    if (!suffix.empty() && suffix == schedule->suffix) return &kernel(*schedule);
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
