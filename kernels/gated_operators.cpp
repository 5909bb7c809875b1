// The operators that take gate and up from one tensor, as frameworks see them. Their backwards of
// every order are those of the formula, on views of each tensor that holds a pair.
#include <kiln/kiln.h>
#include <kiln/operator.h>

namespace kiln::ops {
namespace {

std::vector<Tensor> run(const std::string& name, const Formula& primal, const OperatorCall& call) {
  if (const Tensor& x = *call.arguments[0].tensor;
      call.order == 0 && (x.rank() == 0 || x.size(-1) % 2 != 0))
    throw Error(name + ": 'x' needs an even last dimension, but its shape is " +
                x.shape().to_string());
  // Which of the tensors and of the outputs are pairs.
  std::vector<bool> inputs{true};
  std::vector<bool> outputs{false};
  const Formula* formula = &primal;
  for (int order = 0; order < call.order; ++order) {
    outputs.insert(outputs.end(), inputs.begin(), inputs.end());
    std::swap(inputs, outputs);
    formula = &formula->derivative();
  }
  const auto split = static_cast<Split>(call.arguments[inputs.size()].number.encode(u8));
  const auto unpack = [&](const Tensor& tensor, bool is_pair, auto& views) {
    if (!is_pair) return views.push_back(tensor);
    for (const Tensor& half : split_gate(tensor, split)) views.push_back(half);
  };

  std::vector<Tensor> views;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    unpack(*call.arguments[i].tensor, inputs[i], views);
  std::vector<Argument> arguments(views.begin(), views.end());
  const std::span<const Argument> others = call.arguments.subspan(inputs.size() + 1);
  arguments.insert(arguments.end(), others.begin(), others.end());
  if (call.order == 0) return formula->call(arguments);

  FormulaOptions options{.only = std::vector<std::string>()};
  std::vector<Tensor> results;
  const std::vector<Parameter>& parameters = formula->definition().parameters;
  std::size_t next = views.size() - formula->definition().num_outputs;
  for (std::size_t i = 0; i < outputs.size(); next += outputs[i++] ? 2 : 1) {
    if (!call.wants(i)) continue;
    const Tensor& like = *call.arguments[inputs.size() - outputs.size() + i].tensor;
    unpack(results.emplace_back(Tensor::empty_like(like)), outputs[i], options.into);
    options.only->push_back(parameters[next].name);
    if (outputs[i]) options.only->push_back(parameters[next + 1].name);
  }
  formula->call(arguments, options);
  return results;
}

std::string subscripts(std::span<const Argument> arguments) {
  const Shape shape = arguments[0].tensor->shape();
  std::string rows = broadcast_subscripts({&shape, 1})[0];
  rows.pop_back();
  return rows + "2Z->" + rows + "Z";
}

Operator describe(const char* name, const Gated& gated) {
  Operator described = as_operator(gated.formula);
  described.parameters[0].name = "x";
  described.parameters[1] = detail::parameter_of<Split>();
  described.parameters[1].name = "split";
  described.defaults.insert(described.defaults.begin(), Split::halves);
  return {.name = name,
          .parameters = described.parameters,
          .defaults = described.defaults,
          .run = std::bind_front(run, std::string(name), std::cref(gated.formula)),
          .subscripts = subscripts};
}

const RegisteredOperator silu_operator([] { return describe("silu_and_mul", silu_and_mul); });
const RegisteredOperator gelu_operator([] { return describe("gelu_and_mul", gelu_and_mul); });
const RegisteredOperator relu_operator([] { return describe("relu_and_mul", relu_and_mul); });
const RegisteredOperator clamped_operator([] {
  return describe("clamped_swiglu_and_mul", clamped_swiglu_and_mul);
});

}  // namespace
}  // namespace kiln::ops
