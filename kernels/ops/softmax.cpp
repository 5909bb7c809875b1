#include "kernels/ops/rows.h"
#include "kernels/ops/tape.h"

namespace kiln::ops {
namespace {

KILN_ROW_KERNEL(softmax_rows, Ptr x, Ptr y, bool LOG) {
  const auto [highest, total] = rows.exponential_sum(x);
  const Value factor = LOG ? log(total) : 1 / total;
  rows.write({y}, [&](const Rows::Chunk& chunk) {
    const Value shifted = chunk.load(x, -infinity) - highest;
    return Tiles{LOG ? shifted - factor : kiln::exp(shifted) * factor};
  });
}

KILN_ROW_KERNEL(softmax_backward_rows, Ptr x, Ptr grad, Ptr grad_x, bool LOG) {
  const auto [highest, total] = rows.exponential_sum(x);
  const Value factor = 1 / total;
  const auto share = [&](const Rows::Chunk& chunk) {
    return kiln::exp(chunk.load(x, -infinity) - highest) * factor;
  };
  const Value pull = rows.sum([&](const Rows::Chunk& chunk) {
    return LOG ? chunk.load(grad) : chunk.load(grad) * share(chunk);
  });
  rows.write({grad_x}, [&](const Rows::Chunk& chunk) {
    return Tiles{LOG ? chunk.load(grad) - share(chunk) * pull
                     : share(chunk) * (chunk.load(grad) - pull)};
  });
}

/// With `grad`, the backward.
Tensor run(bool logarithm, const Tensor* grad, const Tensor& x, int axis) {
  const Expect expect{logarithm ? "log_softmax" : "softmax"};
  expect.floats("x", x);
  axis = expect.axis(x, axis);
  if (grad != nullptr) expect.beside(x, "grad", *grad, x.shape());
  return along_axis(x, axis, [&](const Tensor& result, std::int64_t rows, std::int64_t length) {
    if (grad == nullptr)
      return softmax_rows.launch(RowPlan::Work::holds_one, rows, length,
                                 {as_rows(x, axis), result, logarithm});
    softmax_backward_rows.launch(RowPlan::Work::holds_two, rows, length,
                                 {as_rows(x, axis), as_rows(*grad, axis), result, logarithm});
  });
}

Operator describe(const char* name, bool logarithm) {
  const auto run_any = [=](const OperatorCall& call) -> std::vector<Tensor> {
    const auto own = call.arguments.last(2);
    const auto axis = static_cast<int>(integer_of(own[1]));
    if (call.order < 2)
      return {run(logarithm, call.order == 1 ? call.arguments[0].tensor : nullptr,
                  tensor_of(own[0]), axis)};
    const auto composed = [&](auto tensors) {
      const Taped logs = taped::log_softmax(*tensors[0], axis);
      return std::vector{logarithm ? logs : taped::exp(logs)};
    };
    return differentiate(composed, {}, call);
  };
  const auto subscripts = [=](std::span<const Argument> arguments) {
    const int axis =
        Expect{name}.axis(tensor_of(arguments[0]), static_cast<int>(integer_of(arguments[1])));
    const std::string letters =
        subscripts_with_whole(tensor_of(arguments[0]).shape(), axis, axis + 1);
    return letters + "->" + letters;
  };
  return {.name = name,
          .parameters = parameters_of<Ptr, int>("Ptr x, int dim"),
          .defaults = {-1},
          .run = run_any,
          .subscripts = subscripts,
          .autocast = Autocast::widen_on_gpu};
}

const RegisteredOperator softmax_operator([] { return describe("softmax", false); });
const RegisteredOperator log_softmax_operator([] { return describe("log_softmax", true); });

}  // namespace

Tensor softmax(const Tensor& x, int axis) { return run(false, nullptr, x, axis); }
Tensor log_softmax(const Tensor& x, int axis) { return run(true, nullptr, x, axis); }
Tensor softmax_backward(const Tensor& grad, const Tensor& x, int axis) {
  return run(false, &grad, x, axis);
}
Tensor log_softmax_backward(const Tensor& grad, const Tensor& x, int axis) {
  return run(true, &grad, x, axis);
}

}  // namespace kiln::ops
