// One number for each row: its sum, maximum, mean, variance or logsumexp.
#include "kernels/ops/adapter.h"

namespace kiln::ops {
namespace formulas {

KILN_FORMULA(sum, Value x) { return kiln::sum(x); }
KILN_FORMULA(max, Value x) { return kiln::max(x); }
KILN_FORMULA(mean, Value x) { return math::mean(x); }
KILN_FORMULA(logsumexp, Value x) { return math::logsumexp(x); }

KILN_FORMULA(variance, math::Real x, Scalar correction) {
  auto count = cast(row_length(x), x.dtype());
  return math::variance(x) * (count / maximum(count - correction, 0));
}
KILN_DEFAULTS(variance, 1.0);

}  // namespace formulas

namespace {

/// Its arguments are (x, dim, keepdim), and then the formula's others.
Adapter adapt_statistic(const Formula& formula, std::span<const Argument> arguments) {
  const Expect expect{formula.name().c_str()};
  const Tensor& x = tensor_of(arguments[0]);
  const int axis = expect.axis(x, static_cast<int>(integer_of(arguments[1])));
  const bool is_sum = &formula == &formulas::sum;
  const bool is_max = &formula == &formulas::max;
  if (x.dtype().is_fp8() || !(is_sum || is_max)) expect.floats("x", x);
  if (is_max && x.rank() != 0 && x.size(axis) == 0)
    expect.fail("x", "has no elements along that axis");
  const Shape kept = with_extent(x.shape(), axis, 1);
  return {.expect = expect,
          .formula = formula,
          .outputs = {View{kept}},
          .further = {arguments.begin() + 3, arguments.end()},
          .over = axis,
          .result_shape =
              integer_of(arguments[2]) != 0 ? kept : with_extent(x.shape(), axis, std::nullopt),
          .result_dtype = is_max || x.dtype().is_float() || x.dtype() == u64 ? x.dtype() : i64};
}

/// With `order` 1, the first argument is a gradient.
Tensor run_statistic(const Formula& formula, int order, std::initializer_list<Argument> all) {
  return adapt_statistic(formula, std::span(all).subspan(order)).run({all, order})[0];
}

Operator describe_statistic(const Formula& formula, Autocast autocast) {
  const auto subscripts = [&formula](std::span<const Argument> arguments) {
    const Shape& shape = tensor_of(arguments[0]).shape();
    const auto axis = static_cast<int>((*adapt_statistic(formula, arguments).over)[0]);
    // Only the parts of a sum add up.
    const std::string letters =
        subscripts_with_whole(shape, axis, axis + (&formula == &formulas::sum ? 0 : 1));
    return letters + "->" +
           std::string(letters).replace(
               axis, 1, integer_of(arguments[2]) != 0 && !letters.empty() ? "." : "");
  };
  Operator described{.name = formula.name(),
                     .parameters = parameters_of<Ptr, int, bool>("Ptr x, int dim, bool keepdim"),
                     .defaults = {false},
                     .subscripts = subscripts,
                     .autocast = autocast};
  const std::vector<Parameter>& declared = formula.definition().parameters;
  described.parameters.insert(described.parameters.end(), declared.begin() + 1, declared.end());
  described.defaults.insert(described.defaults.end(), formula.defaults().begin(),
                            formula.defaults().end());
  return adapted(described, std::bind_front(adapt_statistic, std::cref(formula)));
}

const RegisteredOperator sum_operator([] {
  return describe_statistic(formulas::sum, Autocast::widen_on_gpu);
});
const RegisteredOperator max_operator([] {
  return describe_statistic(formulas::max, Autocast::keep);
});
const RegisteredOperator mean_operator([] {
  return describe_statistic(formulas::mean, Autocast::keep);
});
const RegisteredOperator variance_operator([] {
  return describe_statistic(formulas::variance, Autocast::keep);
});
const RegisteredOperator logsumexp_operator([] {
  return describe_statistic(formulas::logsumexp, Autocast::widen_on_gpu);
});

}  // namespace

Tensor sum(const Tensor& x, int axis, bool keep_axis) {
  return run_statistic(formulas::sum, 0, {x, axis, keep_axis});
}
Tensor sum_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis) {
  return run_statistic(formulas::sum, 1, {grad, x, axis, keep_axis});
}
Tensor max(const Tensor& x, int axis, bool keep_axis) {
  return run_statistic(formulas::max, 0, {x, axis, keep_axis});
}
Tensor max_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis) {
  return run_statistic(formulas::max, 1, {grad, x, axis, keep_axis});
}
Tensor mean(const Tensor& x, int axis, bool keep_axis) {
  return run_statistic(formulas::mean, 0, {x, axis, keep_axis});
}
Tensor mean_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis) {
  return run_statistic(formulas::mean, 1, {grad, x, axis, keep_axis});
}
Tensor variance(const Tensor& x, int axis, bool keep_axis, double correction) {
  return run_statistic(formulas::variance, 0, {x, axis, keep_axis, correction});
}
Tensor variance_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis,
                         double correction) {
  return run_statistic(formulas::variance, 1, {grad, x, axis, keep_axis, correction});
}
Tensor logsumexp(const Tensor& x, int axis, bool keep_axis) {
  return run_statistic(formulas::logsumexp, 0, {x, axis, keep_axis});
}
Tensor logsumexp_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis) {
  return run_statistic(formulas::logsumexp, 1, {grad, x, axis, keep_axis});
}

}  // namespace kiln::ops
