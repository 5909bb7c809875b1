// The operators that take gate and up from one tensor, as frameworks see them.
#include "kernels/ops/adapter.h"

namespace kiln::ops {
namespace {

std::string gated_subscripts(std::span<const Argument> arguments) {
  const Shape shape = arguments[0].tensor->shape();
  std::string rows = broadcast_subscripts({&shape, 1})[0];
  rows.pop_back();
  return rows + "2Z->" + rows + "Z";
}

Operator describe_gated(const char* name, const Gated& gated) {
  Operator described = as_operator(gated.formula);
  described.parameters[0].name = "x";
  described.parameters[1] = detail::parameter_of<Split>();
  described.parameters[1].name = "split";
  described.defaults.insert(described.defaults.begin(), Split::halves);
  const auto adapt = [name, &gated](std::span<const Argument> arguments) {
    return Adapter{.expect = {name},
                   .formula = gated.formula,
                   .inputs = {pairs_in({name}, tensor_of(arguments[0]), arguments[1])},
                   .further = {arguments.begin() + 2, arguments.end()}};
  };
  return adapted({.name = name,
                  .parameters = described.parameters,
                  .defaults = described.defaults,
                  .subscripts = gated_subscripts},
                 adapt);
}

const RegisteredOperator silu_operator([] { return describe_gated("silu_and_mul", silu_and_mul); });
const RegisteredOperator gelu_operator([] { return describe_gated("gelu_and_mul", gelu_and_mul); });
const RegisteredOperator relu_operator([] { return describe_gated("relu_and_mul", relu_and_mul); });
const RegisteredOperator clamped_operator([] {
  return describe_gated("clamped_swiglu_and_mul", clamped_swiglu_and_mul);
});

}  // namespace
}  // namespace kiln::ops
