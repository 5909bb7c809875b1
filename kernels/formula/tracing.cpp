// A formula inside a trace: the dtype that it computes in, the dtypes that it gives, and its
// derivative.
#include <kiln/language.h>

#include <algorithm>

#include "dsl/formula/autodiff.h"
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
    const DType own = check.number(value).dtype;
    const bool converts = own.is_float() && (widens || check.is_weak(value));
    return check.copy(check.convert(value, converts ? dtype : own, shape));
  }
};

Working working_type(const Checker& check, const FormulaDefinition& definition,
                     std::span<const Value> values) {
  Working working;
  std::optional<DType> stored;
  std::vector<Operand> tensors;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (definition.parameters[i].kind != Kind::pointer) continue;
    tensors.emplace_back(values[i]);
    if (!check.number(values[i]).dtype.is_float() || check.is_weak(values[i])) continue;
    if (values[i].dtype() == f64) working.dtype = f64;
    const DType dtype = storage_dtype(values[i]);
    if (dtype.is_float() && !dtype.is_fp8()) stored = promote(stored.value_or(dtype), dtype);
  }
  working.shape = check.common_shape(tensors);
  working.stored = stored.value_or(f32);
  if (stored || working.dtype == f64) return working;
  // With no floats of its own, it computes as its caller does.
  const auto& outer = check.tracer().formula_floats;
  const DType dtype = check.tracer().default_float();
  return {dtype, working.shape, outer ? outer->stored : dtype};
}

/// Traces a body on copies of its tensors' values, and copies what it returns.
Tracer::Call trace_body(const FormulaDefinition& definition, std::size_t num_outputs,
                        std::span<const Binding> bindings, std::vector<Value>& values) {
  const Checker check(definition.name, definition.location);
  Tracer& tracer = check.tracer();
  const Working working = working_type(check, definition, values);
  Tracer::Call call{};
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (definition.parameters[i].kind != Kind::pointer) continue;
    const DType stored = check.is_weak(values[i]) ? working.stored : storage_dtype(values[i]);
    values[i] = call.inputs.emplace_back(working.adapt(check, values[i], /*widens=*/true));
    tracer.set_storage(values[i], {stored});
  }

  call.begin = tracer.scope().region.nodes.size();
  const auto outer =
      std::exchange(tracer.formula_floats, Tracer::Floats{working.dtype, working.stored});
  const std::string_view caller = std::exchange(tracer.formula, definition.name);
  const Results results = definition.body(bindings, values);
  tracer.formula = caller;
  tracer.formula_floats = outer;
  if (results.size() != num_outputs)
    check.fail("the body returns {} values, but must return {}", results.size(), num_outputs);
  for (const Value& result : results) {
    const Shape shape = check.number(result).shape;
    if (shape != working.shape && shape.rank() != 0)
      check.fail("a formula works on single elements, but its result is a tile of another shape");
    const Value output = call.outputs.emplace_back(working.adapt(check, result, /*widens=*/false));
    const Tracer::Storage* storage = tracer.storage(result);
    if (storage != nullptr && Tracer::is_defined(storage->unrounded))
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
  return trace_body(backward, primal.inputs.size(), bindings, values).outputs;
}

void check_is_elementwise(const Formula::State& formula, const Region& region) {
  for (const Node& node : region.nodes) {
    // Printing and asserting would also see the lanes past the end.
    constexpr std::array refused{Op::program_id,  Op::num_programs, Op::arange,    Op::reshape,
                                 Op::permute,     Op::exchange,     Op::gather,    Op::reduce,
                                 Op::histogram,   Op::print,        Op::assertion, Op::assume,
                                 Op::multiple_of, Op::dot};
    if (std::ranges::count(refused, node.op) != 0) {
      fail_in_kernel(
          formula.definition.name, node.location,
          fmt::format("a formula works on single elements, and cannot use {}; write a KILN_KERNEL",
                      info(node.op).spelling));
    }
    for (const Region& nested : node.regions) check_is_elementwise(formula, nested);
  }
}

}  // namespace

void check_supplied(const Formula::State& primal, const FormulaDefinition& backward) {
  std::vector<Parameter> wanted(primal.definition.num_outputs, {"grad", Kind::pointer});
  wanted.insert(wanted.end(), primal.definition.parameters.begin(),
                primal.definition.parameters.end());
  if (std::ranges::equal(wanted, backward.parameters, {}, &Parameter::kind, &Parameter::kind))
    return;
  fail_in_kernel(primal.definition.name, backward.location,
                 fmt::format("its backward must be as {}, but is {}",
                             FormulaDefinition{backward.name, wanted, 0, nullptr}.signature(),
                             backward.signature()));
}

std::vector<Value> Formula::State::apply(std::span<const Binding> bindings,
                                         std::span<const Value> given) const {
  std::vector<Value> values(given.begin(), given.end());
  Tracer::Call call = trace_body(definition, definition.num_outputs, bindings, values);
  if (annotations.backward) {
    call.backward = [this, bindings = std::vector(bindings.begin(), bindings.end()),
                     values](std::span<const Value> gradients) {
      return trace_supplied(*this, *annotations.backward, gradients, bindings, values);
    };
  }
  return Tracer::current(definition.location).scope().calls.emplace_back(std::move(call)).outputs;
}

std::vector<Value> Formula::trace(std::span<const Operand> arguments) const {
  state().check_count(arguments.size());
  const Checker check(name(), definition().location);
  const std::vector<Parameter>& parameters = definition().parameters;
  std::vector<Binding> bindings(parameters.size());
  std::vector<Value> values(parameters.size());
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    Operand argument = i < arguments.size() ? arguments[i] : 0;
    if (i >= arguments.size()) argument.literal = defaults().last(parameters.size() - i)[0].number;
    const Parameter& parameter = parameters[i];
    if (parameter.is_constant()) {
      const auto value = static_cast<std::int64_t>(argument.literal.encode(i64));
      if (!argument.is_literal || argument.literal.dtype() == f64 || value < parameter.min ||
          value > parameter.max ||
          (parameter.kind == Kind::dtype && (value < 0 || value >= std::ssize(all_dtypes))))
        check.fail("'{}' takes a constant of its own C++ type", parameter.name);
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

const std::vector<DType>& Formula::State::output_dtypes(std::span<const std::int64_t> bindings) {
  const IntegersView key{bindings};
  return output_dtypes_.get(key.hash(), key, [&] {
    std::vector<DType> dtypes;
    KernelDefinition probe = as_kernel;
    probe.body = [&](std::span<const Binding> typed, std::span<const Value> arguments) {
      std::vector<Value> values(arguments.begin(), arguments.end());
      for (const int position : inputs) values[position] = zeros({2}, typed[position].dtype());
      const DType floats =
          working_type(Checker(definition.name, definition.location), definition, values).stored;
      dtypes.clear();
      for (const Value& output : apply(typed, values)) {
        const Tracer::Storage* chosen = Tracer::current(definition.location).storage(output);
        const DType computed = output.dtype();
        dtypes.push_back(chosen != nullptr                   ? chosen->dtype
                         : computed == compute_dtype(floats) ? floats
                                                             : computed);
      }
    };
    check_is_elementwise(
        *this, trace_kernel(probe, std::vector<Binding>(bindings.begin(), bindings.end())).body);
    return dtypes;
  });
}

FormulaDefinition::Body tensor_scalars_body(const Formula::State& primal) {
  return [&primal](std::span<const Binding> bindings, std::span<const Value> given) -> Results {
    std::vector<Value> values(given.begin(), given.end());
    for (const int position : primal.others) {
      if (primal.definition.parameters[position].kind != Kind::scalar) continue;
      // No gradient passes through an integer.
      values[position] = bitcast(bitcast(cast(values[position], f64), i64), f64);
      Tracer::current(primal.definition.location).make_weak(values[position]);
    }
    return primal.apply(bindings, values);
  };
}

FormulaDefinition::Body derivative_body(const Formula::State& primal, bool from_output) {
  return [&primal, from_output](std::span<const Binding> bindings,
                                std::span<const Value> values) -> Results {
    const Location at = primal.definition.location;
    const std::span<const Value> arriving = values.first(primal.definition.num_outputs);
    bindings = bindings.subspan(arriving.size());
    values = values.subspan(arriving.size());
    std::vector<Value> inputs;
    inputs.reserve(primal.inputs.size());
    for (const int position : primal.inputs) inputs.push_back(values[position]);

    const std::size_t begin = Tracer::current(at).scope().region.nodes.size();
    std::vector<Value> gradients =
        from_output
            ? trace_supplied(primal, *primal.annotations.backward_from_output, arriving,
                             {bindings.begin(), bindings.end()}, {values.begin(), values.end()})
            : trace_gradients(begin, inputs, primal.apply(bindings, values), arriving, at);
    const Checker check(primal.definition.name, at);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      gradients[i] = check.copy(gradients[i]);
      check.tracer().set_storage(gradients[i], {storage_dtype(inputs[i]), gradients[i]});
    }
    return gradients;
  };
}

}  // namespace kiln
