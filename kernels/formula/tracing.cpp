// A formula inside a trace: the dtype that it computes in, the dtypes that it gives, and its
// derivative.
#include <kiln/language.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "dsl/formula/autodiff.h"
#include "dsl/trace/attributes.h"
#include "dsl/trace/checker.h"
#include "kernels/formula/state.h"

namespace kiln {
namespace {

using Kind = Parameter::Kind;

/// What a body computes with: the dtype of its floats, and the shape of all that it takes and
/// gives.
struct Working {
  DType dtype = f32;
  Shape shape;
  /// PyTorch's promotion of the float inputs as they are stored, among which fp8 has no say.
  DType stored = f32;

  Value adapt(const Checker& check, const Value& value, bool widens) const {
    const DType value_dtype = check.number(value).dtype;
    const bool converts = value_dtype.is_float() && (widens || check.is_weak(value));
    return check.copy(check.convert(value, converts ? dtype : value_dtype, shape));
  }
};

Working working_type(const Checker& check, const FormulaDefinition& definition,
                     std::span<const Value> values) {
  Working working;
  std::optional<DType> stored;
  std::vector<Operand> tensors;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (definition.parameters[i].kind != Kind::pointer || !values[i].defined()) continue;
    tensors.emplace_back(values[i]);
    if (!check.number(values[i]).dtype.is_float() || check.is_weak(values[i])) continue;
    if (values[i].dtype() == f64) working.dtype = f64;
    const DType dtype = storage_dtype(values[i]);
    if (dtype.is_float() && !dtype.is_fp8()) stored = promote(stored.value_or(dtype), dtype);
  }
  working.shape =
      definition.reduces && check.tracer().has_rows ? formula_tile : check.common_shape(tensors);
  working.stored = stored.value_or(f32);
  if (stored || working.dtype == f64) return working;
  // With no floats of its own, it computes as its caller does.
  const auto& outer = check.tracer().formula_floats;
  const DType dtype = check.tracer().default_float();
  return {dtype, working.shape, outer ? outer->stored : dtype};
}

/// Traces a body on copies of its tensors' values, and copies what it returns.
Tracer::Call trace_body(const FormulaDefinition& definition, std::size_t num_outputs,
                        std::span<const Binding> bindings, std::vector<Value>& values,
                        bool gives_gradients) {
  const Checker check(definition.name, definition.location);
  Tracer& tracer = check.tracer();
  const Working working = working_type(check, definition, values);
  Tracer::Call call{};
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (definition.parameters[i].kind != Kind::pointer) continue;
    if (!values[i].defined()) {
      if (!definition.parameters[i].is_optional)
        check.fail("'{}' is absent, but is not optional", definition.parameters[i].name);
      call.inputs.emplace_back();
      continue;
    }
    const DType stored = check.is_weak(values[i]) ? working.stored : storage_dtype(values[i]);
    values[i] = call.inputs.emplace_back(working.adapt(check, values[i], /*widens=*/true));
    tracer.set_storage(values[i], {stored});
  }

  call.begin = tracer.scope().region.nodes.size();
  const auto outer =
      std::exchange(tracer.formula_floats, Tracer::Floats{working.dtype, working.stored});
  const std::string_view caller = std::exchange(tracer.formula, definition.name);
  const bool caller_reduces = std::exchange(tracer.formula_reduces, definition.reduces);
  const Results results = definition.body(bindings, values);
  tracer.formula_reduces = caller_reduces;
  tracer.formula = caller;
  tracer.formula_floats = outer;
  if (results.size() != num_outputs)
    check.fail("the body returns {} values, but must return {}", results.size(), num_outputs);
  for (const Value& result : results) {
    if (gives_gradients && !result.defined()) {
      call.outputs.push_back(tracer.make_absent({working.dtype, working.shape}, check.location()));
      continue;
    }
    const Shape shape = check.number(result).shape;
    if (shape != working.shape && shape.rank() != 0)
      check.fail("a formula works on single elements, but its result is a tile of another shape");
    const Value output = call.outputs.emplace_back(working.adapt(check, result, /*widens=*/false));
    const Tracer::Storage* storage = tracer.storage(result);
    if (storage != nullptr && storage->unrounded.defined())
      tracer.set_storage(output, Tracer::Storage(*storage));
  }
  call.end = tracer.scope().region.nodes.size();
  return call;
}

/// `bindings` and `values` are those of the formula itself.
std::vector<Value> trace_supplied(const Formula::State& primal, const FormulaDefinition& backward,
                                  std::span<const Value> gradients, std::vector<Binding> bindings,
                                  std::vector<Value> values) {
  check_supplied(primal, backward);
  bindings.insert(bindings.begin(), gradients.size(), Binding());
  values.insert(values.begin(), gradients.begin(), gradients.end());
  return trace_body(backward, primal.inputs.size(), bindings, values, /*gives_gradients=*/true)
      .outputs;
}

/// `asserts` is for a formula that reduces, whose kernel knows which lanes are past the end.
void check_operations(const FormulaDefinition& formula, const Region& region, bool asserts) {
  for (const Node& node : region.nodes) {
    const auto fail = [&](const std::string& message) {
      fail_in_kernel(formula.name, node.location, message);
    };
    if (node.op == Op::reduce) {
      fail(formula.reduces ? "in a formula, a reduction takes no axis, mask or combiner; .over() "
                             "chooses the dimensions of a call, and where() leaves elements out"
                           : "a KILN_ELEMENTWISE formula works on single elements, and cannot use "
                             "a reduction; write a KILN_FORMULA");
    }
    constexpr std::array refused{Op::program_id, Op::num_programs, Op::arange,      Op::reshape,
                                 Op::permute,    Op::exchange,     Op::gather,      Op::histogram,
                                 Op::print,      Op::assume,       Op::multiple_of, Op::dot};
    if (std::ranges::count(refused, node.op) != 0 || (node.op == Op::assertion && !asserts))
      fail(fmt::format("a formula works on single elements, and cannot use {}; write a KILN_KERNEL",
                       info(node.op).spelling));
    for (const Region& nested : node.regions) check_operations(formula, nested, false);
  }
}

std::vector<std::int64_t> groups_of(const Trace& trace) {
  // A kernel has one digit for a tensor's span.
  constexpr std::size_t max_sizes = 7;
  std::set<std::int64_t> sizes;
  for (const Node& node : trace.body.nodes) {
    if (!is_row_operation(node.op)) continue;
    const std::int64_t span = attribute::get<attribute::Span>(node);
    if (span == row_span) continue;
    for (const std::int64_t other : sizes) {
      if (std::max(other, span) % std::min(other, span) != 0)
        fail_in_kernel(trace.name, node.location,
                       fmt::format("groups of {} and of {} overlap in part; in one formula, the "
                                   "smaller size must divide the larger",
                                   other, span));
    }
    sizes.insert(span);
    if (sizes.size() > max_sizes)
      fail_in_kernel(trace.name, node.location,
                     fmt::format("a formula has at most {} sizes of Groups", max_sizes));
  }
  return {sizes.begin(), sizes.end()};
}

/// Throws if a gradient has more entries than its output.
void check_spans(const Formula::State& primal, std::span<const Value> gradients,
                 std::span<const Value> outputs) {
  const Tracer& tracer = Tracer::current(primal.definition.location);
  for (std::size_t i = 0; tracer.has_rows && i < outputs.size(); ++i) {
    const std::int64_t span = std::min(tracer.span(outputs[i]), row_span);
    if (tracer.span(gradients[i]) >= span || tracer.is_absent(outputs[i])) continue;
    const std::string name = outputs.size() == 1 ? "grad" : fmt::format("grad{}", i);
    primal.refuse(name, "'{}' has more entries than its output, which has one for each {}", name,
                  span == row_span ? "row" : fmt::format("group of {}", span));
  }
}

/// A bit for each input that these values are computed from, other than through a reduction.
std::uint64_t inputs_behind(std::vector<ValueId> values, const Region& region,
                            std::span<const TracedFormula::Input> inputs) {
  for (const Node& node : region.nodes | std::views::reverse) {
    if (!is_row_operation(node.op) &&
        std::ranges::find_first_of(node.results, values) != node.results.end())
      values.insert(values.end(), node.operands.begin(), node.operands.end());
  }
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].value && std::ranges::count(values, *inputs[i].value) != 0)
      bits |= std::uint64_t{1} << i;
  }
  return bits;
}

}  // namespace

void check_supplied(const Formula::State& primal, const FormulaDefinition& backward) {
  std::vector<Parameter> wanted(primal.definition.num_outputs, {"grad", Kind::pointer});
  wanted.insert(wanted.end(), primal.definition.parameters.begin(),
                primal.definition.parameters.end());
  const auto suits = [](const Parameter& want, const Parameter& declared) {
    return want.kind == declared.kind && (declared.is_optional || !want.is_optional);
  };
  if (std::ranges::equal(wanted, backward.parameters, suits)) return;
  fail_in_kernel(primal.definition.name, backward.location,
                 fmt::format("its backward must have the signature {}, but has {}",
                             FormulaDefinition{backward.name, wanted, 0, nullptr}.signature(),
                             backward.signature()));
}

std::vector<Value> Formula::State::apply(std::span<const Binding> bindings,
                                         std::span<const Value> given) const {
  std::vector<Value> values(given.begin(), given.end());
  Tracer& tracer = Tracer::current(definition.location);
  std::int64_t span = constant_span;
  for (const int position : inputs) {
    if (values[position].defined()) span = std::min(span, tracer.span(values[position]));
  }
  if (annotations.backward && definition.reduces && tracer.has_rows && span != 1) {
    // Its backward takes a row to have an entry for each element, at least in its finest tensor.
    for (const int position : inputs) {
      Value& input = values[position];
      if (!input.defined() || tracer.span(input) != span || tracer.is_weak(input)) continue;
      const Tracer::Storage stored{storage_dtype(input)};
      input = Checker(definition.name, definition.location).copy(input);
      tracer.set_storage(input, stored);
      tracer.set_span(input, 1);
    }
  }
  Tracer::Call call =
      trace_body(definition, definition.num_outputs, bindings, values, num_gradients != 0);
  if (!annotations.backward) return call.outputs;

  // An elementwise backward takes all of its values to vary alike.
  for (const Value& output : definition.reduces ? std::span<const Value>() : call.outputs)
    tracer.set_span(output, std::min(span, tracer.span(output)));
  call.backward = [this, bindings = std::vector(bindings.begin(), bindings.end()),
                   values](std::span<const Value> gradients) {
    return trace_supplied(*this, *annotations.backward, gradients, bindings, values);
  };
  return tracer.scope().calls.emplace_back(std::move(call)).outputs;
}

void detail::fail_over_in_trace(const Formula& formula) {
  formula.state().refuse("over",
                         "over() is for a call on tensors; inside another formula, a formula "
                         "reduces the rows of the outer call");
}

std::vector<Value> Formula::trace(std::span<const Operand> arguments) const {
  state().check_count(arguments.size());
  const Checker check(name(), definition().location);
  const std::vector<Parameter>& parameters = definition().parameters;
  std::vector<Binding> bindings(parameters.size());
  std::vector<Value> values(parameters.size());
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    Operand argument = i < arguments.size() ? arguments[i] : 0;
    if (i >= arguments.size()) {
      const Argument& fallback = defaults().last(parameters.size() - i)[0];
      if (fallback.kind == Kind::pointer) continue;
      argument.literal = fallback.number;
    }
    const Parameter& parameter = parameters[i];
    if (parameter.is_constant()) {
      const auto value = static_cast<std::int64_t>(argument.literal.encode(i64));
      if (!argument.is_literal || argument.literal.dtype() == f64 || value < parameter.min ||
          value > parameter.max ||
          (parameter.kind == Kind::dtype && (value < 0 || value >= dtype_count)))
        check.fail("'{}' takes a constant that fits the parameter's C++ type", parameter.name);
      bindings[i] = value;
    } else if (argument.is_literal) {
      values[i] = check.convert(argument, parameter.kind == Kind::index ? i64 : f64);
      if (parameter.kind != Kind::index) check.tracer().make_weak(values[i]);
    } else {
      values[i] = argument.value;
    }
  }
  return state().apply(bindings, values);
}

TracedFormula trace_alone(const Formula::State& formula, std::span<const std::int64_t> bindings,
                          std::span<const std::int64_t> spans) {
  const FormulaDefinition& definition = formula.definition;
  TracedFormula traced;
  KernelDefinition alone = formula.as_kernel;
  alone.body = [&](std::span<const Binding> typed, std::span<const Value> arguments) {
    const Checker check(definition.name, definition.location);
    Tracer& tracer = check.tracer();
    tracer.has_rows = definition.reduces;
    TracedFormula found;
    std::vector<Value> values(arguments.begin(), arguments.end());
    for (const int position : formula.inputs) {
      TracedFormula::Input& input =
          found.inputs.emplace_back(std::nullopt, spans[found.inputs.size()]);
      input.is_index = formula.is_index(found.inputs.size() - 1);
      if (!values[position].defined()) continue;
      values[position] = zeros(formula_tile, typed[position].dtype());
      tracer.set_span(values[position], input.span);
      input.value = Tracer::id_of(values[position]);
    }
    // It stands in until the formula is known to need an input for it.
    const Value index = zeros(formula_tile, i64);
    tracer.set_span(index, 1);
    tracer.element_index = Tracer::id_of(index);
    const DType floats = working_type(check, definition, values).stored;
    for (const Value& output : formula.apply(typed, values)) {
      const Tracer::Storage* chosen = tracer.storage(output);
      const DType computed = output.dtype();
      const std::int64_t span = formula.num_gradients != 0
                                    ? spans[formula.num_gradients + found.outputs.size()]
                                    : std::min(tracer.span(output), row_span);
      found.outputs.push_back({Tracer::id_of(output),
                               Tracer::id_of(chosen != nullptr ? chosen->unrounded : output),
                               chosen != nullptr                   ? chosen->dtype
                               : computed == compute_dtype(floats) ? floats
                                                                   : computed,
                               span, tracer.is_absent(output)});
    }
    found.reduces = tracer.has_used_rows;
    found.uses_index = tracer.has_used_index;
    found.packed_inputs = inputs_behind(tracer.unpacked, tracer.scope().region, found.inputs);
    // A trace with repeated loops is only compared with the first, and then dropped.
    if (!tracer.options().repeats) traced = std::move(found);
  };
  traced.trace = trace_kernel(alone, std::vector<Binding>(bindings.begin(), bindings.end()));
  check_operations(definition, traced.trace.body, traced.reduces);
  traced.groups = groups_of(traced.trace);
  return traced;
}

FormulaDefinition::Body numbers_body(const Formula::State& primal, std::uint64_t numbers) {
  return [&primal, numbers](std::span<const Binding> bindings,
                            std::span<const Value> given) -> Results {
    const std::size_t count = primal.definition.parameters.size();
    std::vector<Value> values(given.begin(), given.begin() + static_cast<std::ptrdiff_t>(count));
    for (std::size_t i = 0, next = count; i < primal.inputs.size(); ++i) {
      if ((numbers >> i & 1) != 0) values[primal.inputs[i]] = given[next++];
    }
    return primal.apply(bindings.first(count), values);
  };
}

FormulaDefinition::Body indexed_body(const Formula::State& primal) {
  return [&primal](std::span<const Binding> bindings, std::span<const Value> given) -> Results {
    Tracer::current(primal.definition.location).element_index = Tracer::id_of(given.back());
    return primal.apply(bindings.first(given.size() - 1), given.first(given.size() - 1));
  };
}

FormulaDefinition::Body tensor_scalars_body(const Formula::State& primal) {
  return [&primal](std::span<const Binding> bindings, std::span<const Value> given) -> Results {
    std::vector<Value> values(given.begin(), given.end());
    for (const int position : primal.others) {
      if (primal.definition.parameters[position].kind != Kind::scalar) continue;
      values[position] = detach(cast(values[position], f64));
      Tracer::current(primal.definition.location).make_weak(values[position]);
    }
    return primal.apply(bindings, values);
  };
}

FormulaDefinition::Body derivative_body(const Formula::State& primal, bool from_output) {
  return [&primal, from_output](std::span<const Binding> bindings,
                                std::span<const Value> values) -> Results {
    const Checker check(primal.definition.name, primal.definition.location);
    Tracer& tracer = check.tracer();
    const auto num_outputs = static_cast<std::size_t>(primal.definition.num_outputs);
    std::vector<Value> arriving;
    for (const Value& given : values.first(num_outputs)) {
      arriving.push_back(
          given.defined() ? given : tracer.make_absent({tracer.default_float()}, check.location()));
    }
    bindings = bindings.subspan(num_outputs);
    values = values.subspan(num_outputs);
    std::vector<Value> inputs;
    inputs.reserve(primal.inputs.size());
    for (const int position : primal.inputs) inputs.push_back(values[position]);

    std::vector<Value> gradients;
    if (from_output) {
      gradients =
          trace_supplied(primal, *primal.annotations.backward_from_output, arriving,
                         {bindings.begin(), bindings.end()}, {values.begin(), values.end()});
    } else {
      const std::size_t begin = tracer.scope().region.nodes.size();
      const std::vector<Value> outputs = primal.apply(bindings, values);
      check_spans(primal, arriving, outputs);
      gradients = trace_gradients(begin, inputs, outputs, arriving, check.location());
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].defined()) continue;
      gradients[i] = check.copy(gradients[i]);
      tracer.set_span(gradients[i], std::min(tracer.span(gradients[i]), tracer.span(inputs[i])));
      tracer.set_storage(gradients[i], {storage_dtype(inputs[i]), gradients[i]});
    }
    return gradients;
  };
}

}  // namespace kiln
