// A formula, as a framework sees it.
#include "kernels/formula/as_operator.h"

#include <kiln/operator.h>

#include <algorithm>
#include <cctype>

#include "kernels/formula/arguments.h"
#include "kernels/formula/call.h"

namespace kiln {
namespace {

using Kind = Parameter::Kind;

std::vector<Tensor> run(const Formula& primal, const OperatorCall& call,
                        std::span<const DType> dtypes = {}) {
  auto [arguments, options] = FormulaArguments(primal, call.arguments);
  options.saved = call.saved;
  if (call.in_place && call.arguments[0].tensor != nullptr)
    options.into = {*call.arguments[0].tensor};
  return call_for(derivative_of_order(primal, call.order), arguments, options, call.wanted,
                  /*first_index=*/0, dtypes);
}

/// A reduced dimension counts the largest groups, and cannot be split.
std::string reducing_subscripts(const Formula& formula, const FormulaArguments& given) {
  const auto [call, output_spans] = shape_of_call(formula, given.arguments, given.options);
  const std::vector<std::int64_t>& groups = summary_of(formula, given.arguments).groups;
  const Shape units = call.shape_of(groups.empty() ? 1 : groups.back());
  const auto spell = [&](const Shape& tensor_shape, int first_dim, std::int64_t span) {
    std::string letters;
    for (int dim = first_dim; dim < first_dim + tensor_shape.rank(); ++dim) {
      const std::int64_t extent = tensor_shape[dim - first_dim];
      const bool is_reduced = call.is_reduced(dim);
      const bool is_one_group =
          is_reduced && span != row_span && call.shape[dim] != 1 && call.shape_of(span)[dim] == 1;
      if (extent == 1 && !is_one_group) {
        letters += '.';
        continue;
      }
      const std::int64_t multiple = units[dim] != 0 ? extent / units[dim] : 1;
      letters += (multiple == 1 ? "" : std::to_string(multiple)) +
                 static_cast<char>((is_reduced ? 'A' : 'a') + dim);
    }
    return letters;
  };
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  for (const auto& [tensor, first_dim] : call.inputs)
    inputs.push_back(
        tensor == nullptr ? "" : spell(tensor->shape(), first_dim, call.spans[inputs.size()]));
  for (const std::int64_t span : output_spans)
    outputs.push_back(spell(call.shape_of(span), 0, span));
  return fmt::format("{}->{}", fmt::join(inputs, ","), fmt::join(outputs, ","));
}

std::string elementwise_subscripts(const Formula::State& formula,
                                   std::span<const Argument> arguments) {
  std::vector<Shape> shapes;
  int rank = 0;
  for (const int position : formula.inputs) {
    const Tensor* tensor = arguments[position].tensor;
    rank =
        std::max(rank, shapes.emplace_back(tensor != nullptr ? tensor->shape() : Shape{}).rank());
  }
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

/// The arguments of a call with tensors for scalars, as they would be with numbers.
ArgumentList with_numbers_for_scalars(const Formula& formula, std::span<const Argument> given) {
  ArgumentList arguments(given.begin(), given.end());
  for (std::size_t i = 0; const Parameter& parameter : formula.definition().parameters) {
    if (parameter.kind == Kind::scalar && arguments[i].kind == Kind::pointer) arguments[i] = 0.0;
    ++i;
  }
  return arguments;
}

std::string subscripts(const Formula& formula, std::span<const Argument> arguments) {
  const ArgumentList plain = with_numbers_for_scalars(formula, arguments);
  const FormulaArguments given(formula, span_of(plain));
  const Formula::State::Summary& summary = summary_of(formula, given.arguments);
  std::string letters = summary.reduces ? reducing_subscripts(formula, given)
                                        : elementwise_subscripts(formula.state(), arguments);
  // A part of a tensor would count its elements from 0 again, and so repeat the random numbers.
  if (summary.uses_index) std::ranges::transform(letters, letters.begin(), ::toupper);
  return letters;
}

/// The results have the dtypes that they would have with numbers, whatever those of the scalars
/// are.
std::vector<Tensor> run_with_tensor_scalars(const Formula& formula, const OperatorCall& call) {
  std::span<const DType> dtypes;
  if (call.order == 0 && !call.in_place) {
    const ArgumentList plain = with_numbers_for_scalars(formula, call.arguments);
    dtypes = summary_of(formula, FormulaArguments(formula, span_of(plain)).arguments).output_dtypes;
  }
  return run(formula.state().with_tensor_scalars(), call, dtypes);
}

/// Hands `use` the formula that serves a call, and its arguments.
decltype(auto) with_formula_of(const Formula& primal, const OperatorCall& call, const auto& use) {
  const std::span<const Argument> arguments = FormulaArguments(primal, call.arguments).arguments;
  const std::vector<Parameter>& declared = primal.definition().parameters;
  const auto takes_as_declared = [](const Parameter& parameter, const Argument& argument) {
    return parameter.kind != Kind::scalar || argument.kind != Kind::pointer;
  };
  const Formula& formula =
      std::ranges::equal(declared, arguments.last(declared.size()), takes_as_declared)
          ? primal
          : primal.state().with_tensor_scalars();
  return use(derivative_of_order(formula, call.order), arguments);
}

const Formula::State::Summary& summary_of_call(const Formula& primal, const OperatorCall& call) {
  return with_formula_of(primal, call, summary_of);
}

std::uint64_t reads(const Formula& primal, const OperatorCall& call) {
  return with_formula_of(primal, call, [&](const Formula& backward, auto arguments) {
    return inputs_read(backward, arguments, call.wanted) >> primal.definition().num_outputs;
  });
}

}  // namespace

FormulaArguments::FormulaArguments(const Formula& formula, std::span<const Argument> given)
    : arguments(given) {
  if (!formula.definition().reduces) return;
  arguments = given.first(given.size() - 1);
  const std::int64_t dims = integer_of(given.back());
  if (dims < several_dimensions) {
    options.over = dims;
    return;
  }
  std::vector<std::int64_t> listed;
  for (int bit = 0; bit < 2 * Shape::max_rank; ++bit) {
    if ((dims >> bit & 1) != 0) listed.push_back(bit - Shape::max_rank);
  }
  options.over = listed;
}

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
      .run = [&formula](const OperatorCall& call) { return run(formula, call); },
      .subscripts = [&formula](auto arguments) { return subscripts(formula, arguments); },
      .has_in_place = !definition.reduces && definition.num_outputs == 1 && has(Kind::pointer) &&
                      definition.parameters[0].kind == Kind::pointer && !has(Kind::dtype),
      .autocast = formula.state().annotations.autocast,
      .reached =
          [&formula](const OperatorCall& call) { return summary_of_call(formula, call).reached; },
      .reads = std::bind_front(reads, std::cref(formula))};
  if (definition.reduces) {
    const std::string name = unused_name("dim", definition.parameters);
    described.parameters.push_back({name, Kind::integer});
    described.defaults.emplace_back(-1);
    described.copies = [&formula](const OperatorCall& call) {
      return summary_of_call(formula, call).copies;
    };
    described.roles.emplace_back(name, Operator::Role::dimensions);
  }
  if (has(Kind::scalar))
    described.run_with_tensor_scalars =
        std::bind_front(run_with_tensor_scalars, std::cref(formula));
  return described;
}

Operator as_operator_with_dtype(const Formula& formula) {
  Operator described = as_operator(formula);
  described.parameters.push_back({unused_name("dtype", described.parameters), Kind::dtype});
  described.defaults.clear();
  described.has_in_place = false;
  const auto without_dtype = [](OperatorCall call) {
    call.arguments = call.arguments.first(call.arguments.size() - 1);
    return call;
  };
  const auto run_to_dtype = [=](const Formula& target, const OperatorCall& call) {
    const std::vector dtypes(call.order == 0 ? target.definition().num_outputs : 0,
                             Binding(integer_of(call.arguments.back())).dtype());
    return run(target, without_dtype(call), dtypes);
  };
  described.run = std::bind_front(run_to_dtype, std::cref(formula));
  if (described.run_with_tensor_scalars) {
    described.run_with_tensor_scalars = [=, &formula](const OperatorCall& call) {
      return run_to_dtype(formula.state().with_tensor_scalars(), call);
    };
  }
  described.subscripts = [&formula](auto all) {
    return subscripts(formula, all.first(all.size() - 1));
  };
  const auto skip_dtype = [&](auto& function) {
    if (function)
      function = [=](const OperatorCall& call) { return function(without_dtype(call)); };
  };
  skip_dtype(described.reached);
  skip_dtype(described.copies);
  skip_dtype(described.reads);
  return described;
}

}  // namespace kiln
