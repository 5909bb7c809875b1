// Runs a kernel's body: once as a rule, and again where one trace cannot tell what it means.
#include <kiln/trace.h>

#include "dsl/format.h"
#include "dsl/trace/tracer.h"

namespace kiln {
namespace {

struct Traced {
  Trace trace;
  Tracer::Options options;
  bool has_met_containers;
};

/// Beside an f64 tensor, a float that is made from integers is an f64. A kernel may also rely on it
/// being an f32, by giving it to `bitcast` or to a `Var` that later takes an f32. That counts as
/// asking for f32.
Traced trace_in_its_floats(const KernelDefinition& definition, std::span<const Binding> bindings) {
  for (Tracer::Options options;; options.widens = false) {
    Tracer tracer(definition, bindings, options);
    try {
      return {tracer.run(), options, tracer.has_met_containers()};
    } catch (const KernelError&) {
      if (!options.widens || !tracer.has_widened()) throw;
    }
  }
}

/// If no body changes C++ state, running each of them twice makes no difference.
void compare_with_repeated(const KernelDefinition& definition, std::span<const Binding> bindings,
                           const Traced& first, Differences counted) {
  const Trace second =
      Tracer(definition, bindings, {.widens = first.options.widens, .repeats = counted}).run();
  if (const auto at = first_difference(first.trace.body.nodes, first.trace.types, second.body.nodes,
                                       second.types, definition.location, counted)) {
    fail_in_kernel(
        definition.name, *at,
        fmt::format("this line depends on C++ state that an earlier loop or branch changes. {}",
                    changed_state_advice));
  }
}

}  // namespace

Trace trace_kernel(const KernelDefinition& definition, std::span<const Binding> bindings) {
  if (definition.parameters.size() > max_parameters) {
    fail_in_kernel(definition.name, definition.location,
                   fmt::format("a kernel has at most {} parameters", max_parameters));
  }
  if (bindings.size() != definition.parameters.size()) {
    refuse("bindings", "{} has {} parameters, but {} bindings were given", definition.signature(),
           definition.parameters.size(), bindings.size());
  }
  Traced traced = trace_in_its_floats(definition, bindings);
  if (traced.has_met_containers)
    compare_with_repeated(definition, bindings, traced, Differences::of_operands_alone);
  return std::move(traced.trace);
}

void check_cpp_state(const KernelDefinition& definition, std::span<const Binding> bindings) {
  compare_with_repeated(definition, bindings, trace_in_its_floats(definition, bindings),
                        Differences::all);
}

}  // namespace kiln
