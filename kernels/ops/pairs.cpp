#include "kernels/ops/pairs.h"

namespace kiln::ops {

std::vector<Tensor> PairedFormula::operator()(const OperatorCall& call) const {
  if (const Tensor& x = tensor_of(call.arguments[0]);
      call.order == 0 && (x.rank() == 0 || x.size(-1) % 2 != 0))
    Expect{name}.fail("x",
                      "needs an even last dimension, but its shape is " + x.shape().to_string());
  std::vector<bool> tensors = inputs;
  std::vector<bool> outputs{gives_pair};
  const Formula* called = formula;
  for (int order = 0; order < call.order; ++order) {
    outputs.insert(outputs.end(), tensors.begin(), tensors.end());
    std::swap(tensors, outputs);
    called = &called->derivative();
  }
  const Split split = Expect{name}.choice(
      "split", static_cast<Split>(integer_of(call.arguments[tensors.size()])), Split::interleaved);
  const auto unpack = [&](const Tensor& tensor, bool is_pair, std::vector<Tensor>& views) {
    if (!is_pair) return views.push_back(tensor);
    for (const Tensor& half : split_gate(tensor, split)) views.push_back(half);
  };

  std::vector<Tensor> views;
  for (std::size_t i = 0; i < tensors.size(); ++i)
    unpack(tensor_of(call.arguments[i]), tensors[i], views);
  std::vector<Argument> arguments(views.begin(), views.end());
  const std::span<const Argument> others = call.arguments.subspan(tensors.size() + 1);
  arguments.insert(arguments.end(), others.begin(), others.end());
  if (call.order == 0 && !gives_pair) return called->call(arguments);

  FormulaOptions options;
  if (call.order != 0) options.only.emplace();
  std::vector<Tensor> results;
  const std::vector<Parameter>& parameters = called->definition().parameters;
  std::size_t next = views.size() - called->definition().num_outputs;
  for (std::size_t i = 0; i < outputs.size(); next += outputs[i++] ? 2 : 1) {
    if (!call.wants(i)) continue;
    const Tensor& like =
        tensor_of(call.arguments[call.order == 0 ? 0 : tensors.size() - outputs.size() + i]);
    unpack(results.emplace_back(Tensor::empty_like(like)), outputs[i], options.into);
    for (std::size_t j = next; options.only && j < next + (outputs[i] ? 2 : 1); ++j)
      options.only->push_back(parameters[j].name);
  }
  called->call(arguments, options);
  return results;
}

}  // namespace kiln::ops
