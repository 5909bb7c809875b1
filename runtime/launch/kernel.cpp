#include <kiln/kernel.h>

#include <algorithm>
#include <bit>

#include "dsl/format.h"
#include "runtime/cache/code_cache.h"
#include "runtime/cache/compiler_library.h"
#include "runtime/devices/architecture.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/launch/num_warps.h"
#include "runtime/support/background.h"
#include "runtime/support/counters.h"
#include "runtime/support/roster.h"
#include "runtime/support/user_files.h"

namespace kiln {
namespace {

void check_bindings(const KernelDefinition& definition, std::span<const Binding> bindings) {
  if (bindings.size() != definition.parameters.size()) return;  // Tracing reports that.
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    const Parameter& parameter = definition.parameters[i];
    const std::int64_t value = bindings[i].value();
    const bool is_dtype = value >= 0 && value < dtype_count;
    bool valid = value >= parameter.min && value <= parameter.max;
    if (parameter.kind == Parameter::Kind::dtype) valid = is_dtype;
    if (parameter.kind == Parameter::Kind::pointer)
      valid = is_dtype || bindings[i] == Binding::absent();
    if (!valid)
      refuse(parameter.name, "{}: {} cannot be bound to {}", definition.signature(), parameter.name,
             value);
  }
}

}  // namespace

Specialization::Specialization(Trace traced)
    : trace(std::make_shared<const Trace>(std::move(traced))),
      guard(*trace),
      written(trace->written()),
      described(trace->described()),
      default_num_warps(choose_num_warps(*trace)) {}

Specialization& Kernel::State::specialize(std::span<const std::int64_t> bindings) {
  const IntegersView key{bindings};
  return *specializations_.get(key.hash(), key, [&] {
    ++counters.traces;
    const std::vector<Binding> typed(bindings.begin(), bindings.end());
    return std::make_unique<Specialization>(trace_kernel(definition, typed));
  });
}

Specialization& Kernel::State::specialize(std::span<const Binding> bindings) {
  check_bindings(definition, bindings);
  std::vector<std::int64_t> values(bindings.size());
  std::ranges::transform(bindings, values.begin(), &Binding::value);
  return specialize(values);
}

Recipe Kernel::State::recipe(Variant variant, Location at) {
  const Specialization& specialization = specialize(variant.bindings);
  const int num_warps = variant.num_warps.value_or(specialization.default_num_warps);
  if (num_warps < 1 || num_warps > max_num_warps ||
      !std::has_single_bit(static_cast<unsigned>(num_warps))) {
    refuse("num_warps", "{}num_warps must be 1, 2, 4, 8, 16 or 32, not {}",
           in_kernel(definition.name, at), num_warps);
  }
  variant.num_warps = num_warps;
  variant.target = canonical_target(variant.target);
  const auto [alignment, indices] = specialization.guard.canonical(
      {variant.alignment, variant.indices.value_or(IndexForm::regular)});
  variant.alignment = alignment;
  variant.indices = indices;
  return {definition, specialization.trace, std::move(variant),
          num_warps == specialization.default_num_warps};
}

std::vector<Recipe> Kernel::State::recipes(Variant variant, Location at) {
  if (variant.indices) return {recipe(variant, at)};
  std::vector<Recipe> all;
  for (const IndexForm form : {IndexForm::regular, IndexForm::narrow, IndexForm::wide}) {
    variant.indices = form;
    Recipe next = recipe(variant, at);
    if (next.variant.indices == form) all.push_back(std::move(next));
  }
  return all;
}

void Kernel::State::check(const Config& config, Location at) const {
  const Parameter num_warps{"num_warps", Parameter::Kind::integer, 0, INT32_MAX};
  for (const auto& [name, value] : config.items()) {
    const auto found = std::ranges::find(definition.parameters, name, &Parameter::name);
    const bool is_constant = found != definition.parameters.end() && found->is_constant();
    if (!is_constant && name != num_warps.name) {
      refuse(name, "{}a config sets '{}', which is neither num_warps nor a constant of {}",
             in_kernel(definition.name, at), name, definition.signature());
    }
    if (std::ranges::count(config.items(), name, &Config::Item::name) > 1) {
      refuse(name, "{}a config sets '{}' twice", in_kernel(definition.name, at), name);
    }
    const KernelDefinition alone{definition.name, {is_constant ? *found : num_warps}, nullptr};
    [[maybe_unused]] const Call checked(alone, Grid(1, 1, 1, at), std::span(&value, 1));
  }
}

void detail::fail_uninitialised(const char* name) {
  throw KernelError(
      name != nullptr ? name : "",
      fmt::format(
          "{} is used before its initialiser has run, as C++ does not order the initialisers of "
          "different files. Use it from main or later, or define it above its use in the same file",
          name != nullptr ? fmt::format("'{}'", name) : "a kernel or a formula"));
}

bool Kernel::define(KernelDefinition definition, const char* headers) const {
  const std::string& name = definition.name;
  check_headers(headers, fmt::format("the kernel '{}'", name));
  if (state_ != nullptr)
    throw KernelError(name, fmt::format("the kernel '{}' is defined twice", name));
  if (definition.parameters.size() > max_parameters)
    throw KernelError(
        name, fmt::format("the kernel '{}' has more than {} parameters", name, max_parameters));
  state_ = new State(std::move(definition));
  Roster<Kernel>::add(this);
  return true;
}

Kernel::~Kernel() {
  background::cancel();
  Roster<Kernel>::remove(this);
  if (!has_static_storage(this)) delete state_;
}

const KernelDefinition& Kernel::definition() const { return state().definition; }

const Trace& Kernel::trace(std::span<const Binding> bindings) const {
  return *state().specialize(bindings).trace;
}

std::string Kernel::emit(const Variant& variant, Stage stage) const {
  using Output = CompileRequest::Output;
  const Recipe recipe = state().recipe(variant, definition().location);
  switch (stage) {
    case Stage::trace: return recipe.trace->to_string(variant.line_info);
    case Stage::mlir: return run_compiler(recipe, Output::mlir).output;
    case Stage::llvm: return run_compiler(recipe, Output::llvm).output;
    case Stage::report: return run_compiler(recipe, Output::report).output;
    default: return run_compiler(recipe, Output::assembly).output;
  }
}

void Kernel::compile(const Variant& variant) const {
  for (const Recipe& recipe : state().recipes(variant, definition().location))
    with_code(describe(recipe), &recipe, [](Entry&) { return false; });
}

void Kernel::add_preset(const Config& config) const {
  state().check(config, definition().location);
  const std::scoped_lock lock(state().presets_mutex);
  state().presets.push_back(config);
}

std::vector<Config> Kernel::presets() const {
  const std::scoped_lock lock(state().presets_mutex);
  return state().presets;
}

}  // namespace kiln
