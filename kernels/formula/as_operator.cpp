// A formula, as a framework sees it.
#include <kiln/operator.h>

#include <algorithm>

#include "kernels/formula/state.h"

namespace kiln {
namespace {

using Kind = Parameter::Kind;

std::vector<Tensor> run(const Formula& primal, const OperatorCall& call, FormulaOptions options) {
  const Formula* formula = &primal;
  for (int order = 0; order < call.order; ++order) formula = &formula->derivative();
  const Formula::State& state = formula->state();
  const auto outputs = static_cast<std::size_t>(state.definition.num_outputs);
  if (std::cmp_less(std::countr_one(call.wanted), outputs)) {
    options.only.emplace();
    for (std::size_t i = 0; i < outputs; ++i) {
      if (call.wants(i)) options.only->push_back(state.input_name(state.num_gradients + i));
    }
  }
  if (call.in_place && call.arguments[0].tensor != nullptr)
    options.into = {*call.arguments[0].tensor};
  return formula->call(call.arguments, options);
}

std::string subscripts(const Formula::State& formula, std::span<const Argument> arguments) {
  std::vector<Shape> shapes;
  int rank = 0;
  for (const int position : formula.inputs)
    rank = std::max(rank, shapes.emplace_back(arguments[position].tensor->shape()).rank());
  std::vector<std::size_t> channels;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (!formula.per_channel[i] || shapes[i].rank() != 1) continue;
    std::vector<std::int64_t> padded(std::max(rank - 1, 1), 1);
    padded[0] = shapes[i][0];
    shapes[i] = formula.is_one_channel(i, shapes[i]) ? Shape{} : Shape(padded);
    channels.push_back(i);
  }
  std::vector<std::string> inputs = broadcast_subscripts(shapes);
  const std::vector outputs(formula.definition.num_outputs, inputs.back());
  inputs.pop_back();
  for (const std::size_t i : channels) inputs[i].resize(1, '.');
  return fmt::format("{}->{}", fmt::join(inputs, ","), fmt::join(outputs, ","));
}

/// The result has the dtype that it would have with numbers, whatever the dtypes of the scalars.
std::vector<Tensor> run_with_tensor_scalars(const Formula& formula, const OperatorCall& call) {
  FormulaOptions options;
  if (call.order == 0 && !call.in_place) {
    Few<std::int64_t> bindings;
    for (std::size_t i = 0; i < call.arguments.size(); ++i) {
      const Argument& argument = call.arguments[i];
      const Parameter& parameter = formula.definition().parameters[i];
      const Binding binding = parameter.kind == Kind::pointer ? Binding(argument.tensor->dtype())
                              : parameter.is_constant()
                                  ? Binding(static_cast<std::int64_t>(argument.number.encode(i64)))
                                  : Binding();
      bindings.push_back(binding.value());
    }
    options.dtype = formula.state().output_dtypes(span_of(bindings))[0];
  }
  return run(formula.state().with_tensor_scalars(), call, options);
}

}  // namespace

Operator as_operator(const Formula& formula) {
  const FormulaDefinition& definition = formula.definition();
  const auto has = [&](Kind kind) {
    return std::ranges::count(definition.parameters, kind, &Parameter::kind) != 0;
  };
  Operator described{
      .name = definition.name,
      .parameters = definition.parameters,
      .defaults = formula.state().annotations.defaults,
      .num_outputs = definition.num_outputs,
      .run = [&formula](const OperatorCall& call) { return run(formula, call, {}); },
      .subscripts = [&formula](auto arguments) { return subscripts(formula.state(), arguments); },
      .has_in_place = definition.num_outputs == 1 && has(Kind::pointer) &&
                      definition.parameters[0].kind == Kind::pointer && !has(Kind::dtype),
      .autocast = formula.state().annotations.autocast};
  if (has(Kind::scalar) && definition.num_outputs == 1)
    described.run_with_tensor_scalars =
        std::bind_front(run_with_tensor_scalars, std::cref(formula));
  return described;
}

}  // namespace kiln
