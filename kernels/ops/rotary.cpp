#include "kernels/ops/adapter.h"

namespace kiln::ops {
namespace {

Results trace_rotate(Value x, Value x_pair, Value cos, Value sin) {
  return {x * cos - x_pair * sin, x * sin + x_pair * cos};
}

const FormulaOf<2> rotate(define_formula("kiln.rotary_embedding",
                                         "Value x, Value x_pair, Value cos, Value sin", 2,
                                         &trace_rotate));

Adapter adapt_rotary(std::span<const Argument> arguments) {
  const Expect expect{"rotary_embedding"};
  const Tensor& x = tensor_of(arguments[0]);
  expect.floats("x", x);
  for (const auto& [role, table] :
       {std::pair{"cos", arguments[1].tensor}, {"sin", arguments[2].tensor}}) {
    bool fits = table->rank() <= x.rank();
    for (int dim = -table->rank(); fits && dim < 0; ++dim)
      fits = table->size(dim) == 1 || table->size(dim) == x.size(dim) / (dim == -1 ? 2 : 1);
    if (!fits)
      expect.fail(role, "has the shape " + table->shape().to_string() +
                            ", which does not broadcast to a value for each pair in " +
                            x.shape().to_string());
  }
  const View pairs = pairs_in(expect, x, arguments[3]);
  return {.expect = expect,
          .formula = rotate,
          .inputs = {pairs, View{}, View{}},
          .outputs = {pairs},
          .result_shape = x.shape(),
          .keeps_layout = true};
}

std::vector<Tensor> run_rotary(const OperatorCall& call) {
  return adapt_rotary(call.arguments.last(4)).run(call);
}

std::string rotary_subscripts(std::span<const Argument> arguments) {
  const std::array shapes{tensor_of(arguments[0]).shape(), tensor_of(arguments[1]).shape(),
                          tensor_of(arguments[2]).shape()};
  std::vector<std::string> letters = broadcast_subscripts(shapes);
  for (std::string& term : letters) {
    if (!term.empty() && term.back() != '.') term.back() = 'Z';
  }
  letters[0].insert(letters[0].size() - 1, "2");
  return letters[0] + "," + letters[1] + "," + letters[2] + "->" + letters[0];
}

const RegisteredOperator rotary_operator([] {
  return adapted(
      {.name = "rotary_embedding",
       .parameters = parameters_of<Ptr, Ptr, Ptr, Split>("Ptr x, Ptr cos, Ptr sin, Split split"),
       .defaults = {Split::halves},
       .subscripts = rotary_subscripts},
      adapt_rotary);
});

}  // namespace

Tensor rotary_embedding(const Tensor& x, const Tensor& cos, const Tensor& sin, Split split) {
  return run_rotary({std::array<Argument, 4>{x, cos, sin, split}})[0];
}

// The gradient of `x` does not depend on `x`, so `grad` stands in for it.
Tensor rotary_embedding_backward(const Tensor& grad, const Tensor& cos, const Tensor& sin,
                                 Split split) {
  return run_rotary(
      {std::array<Argument, 5>{grad, grad, cos, sin, split}, /*order=*/1, /*wanted=*/1})[0];
}

}  // namespace kiln::ops
