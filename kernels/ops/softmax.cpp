#include "kernels/ops/adapter.h"

namespace kiln::ops {

using math::Real;

namespace formulas {

KILN_FORMULA(softmax, Real x) {
  auto e = kiln::exp(x - kiln::max(x));
  return e * (1 / kiln::sum(e));
}
KILN_BACKWARD(softmax, Value grad, Real x) {
  auto e = kiln::exp(x - detach(kiln::max(x)));
  auto share = 1 / kiln::sum(e);
  return e * share * (grad - kiln::sum(grad * e) * share);
}
KILN_BACKWARD_FROM_OUTPUT(softmax, Value grad, Value y) { return y * (grad - kiln::sum(grad * y)); }

KILN_FORMULA(log_softmax, Real x) {
  auto shifted = x - detach(kiln::max(x));
  return shifted - log(kiln::sum(kiln::exp(shifted)));
}
KILN_BACKWARD(log_softmax, Value grad, Real x) { return grad - softmax(x) * kiln::sum(grad); }
KILN_BACKWARD_FROM_OUTPUT(log_softmax, Value grad, Value y) {
  return grad - kiln::exp(y) * kiln::sum(grad);
}

}  // namespace formulas

KILN_FORMULA(masked_softmax, Real x, std::optional<Value> mask, Scalar scale) {
  require(!mask || !mask->dtype().is_integer(),
          "the mask must hold booleans, or floats to add to the logits");
  Value logits = x * scale;
  if (mask) logits = mask->dtype() == boolean ? where(*mask, logits, -HUGE_VAL) : logits + *mask;
  return round_to(formulas::softmax(logits), storage_dtype(x));
}
KILN_DEFAULTS(masked_softmax, nullptr, 1.0);

namespace {

Adapter adapt_softmax(const Formula& formula, std::span<const Argument> arguments) {
  const Expect expect{formula.name().c_str()};
  const Tensor& x = tensor_of(arguments[0]);
  expect.floats("x", x);
  return {.expect = expect,
          .formula = formula,
          .over = expect.axis(x, static_cast<int>(integer_of(arguments[1]))),
          .result_shape = x.shape()};
}

/// With `grad`, the backward.
Tensor run_softmax(const Formula& formula, const Tensor* grad, const Tensor& x, int axis) {
  const std::array<Argument, 3> all{grad != nullptr ? *grad : x, x, axis};
  const int order = grad != nullptr ? 1 : 0;
  return adapt_softmax(formula, std::span(all).last(2))
      .run({std::span(all).last(2 + order), order})[0];
}

Operator describe_softmax(const Formula& formula) {
  const auto subscripts = [&formula](std::span<const Argument> arguments) {
    const auto axis = static_cast<int>((*adapt_softmax(formula, arguments).over)[0]);
    const std::string letters =
        subscripts_with_whole(tensor_of(arguments[0]).shape(), axis, axis + 1);
    return letters + "->" + letters;
  };
  return adapted({.name = formula.name(),
                  .parameters = parameters_of<Ptr, int>("Ptr x, int dim"),
                  .defaults = {-1},
                  .subscripts = subscripts,
                  .autocast = Autocast::widen_on_gpu},
                 std::bind_front(adapt_softmax, std::cref(formula)));
}

const RegisteredOperator softmax_operator([] { return describe_softmax(formulas::softmax); });
const RegisteredOperator log_softmax_operator([] {
  return describe_softmax(formulas::log_softmax);
});

}  // namespace

Tensor softmax(const Tensor& x, int axis) {
  return run_softmax(formulas::softmax, nullptr, x, axis);
}
Tensor log_softmax(const Tensor& x, int axis) {
  return run_softmax(formulas::log_softmax, nullptr, x, axis);
}
Tensor softmax_backward(const Tensor& grad, const Tensor& x, int axis) {
  return run_softmax(formulas::softmax, &grad, x, axis);
}
Tensor log_softmax_backward(const Tensor& grad, const Tensor& x, int axis) {
  return run_softmax(formulas::log_softmax, &grad, x, axis);
}

}  // namespace kiln::ops
