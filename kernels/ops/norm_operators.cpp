// The norms, as frameworks see them: (x, [residual], normalized_shape, weight, [bias], eps).
#include <cmath>

#include "kernels/ops/norms.h"
#include "kernels/ops/tape.h"

namespace kiln::ops {
namespace {

struct Form {
  std::size_t num_outputs() const { return has_residual ? 2 : 1; }
  std::size_t num_tensors() const { return has_residual || centred ? 3 : 2; }
  /// The position of `normalized_shape`.
  std::size_t shape_at() const { return has_residual ? 2 : 1; }

  const char* name;
  bool centred;
  bool has_residual;
};

std::vector<Taped> compose(const Form& form, const NormCall& call,
                           std::span<const std::optional<Taped>> tensors) {
  Shape each_row = call.x.shape();
  for (int dim = 1; dim <= call.norm.dims; ++dim) each_row[each_row.rank() - dim] = 1;
  const auto mean = [&](Taped x) {
    return taped::scale(taped::sum_to(x, each_row), 1 / static_cast<double>(call.length));
  };
  const Taped input = form.has_residual ? *tensors[0] + *tensors[1] : *tensors[0];
  const Taped deviation = form.centred ? input - mean(input) : input;
  Taped y = deviation * taped::rsqrt(taped::scale(mean(deviation * deviation), 1, call.eps));
  if (call.norm.weight) y = y * *tensors[form.shape_at()];
  if (call.norm.bias) y = y + *tensors.back();
  return form.has_residual ? std::vector{y, input} : std::vector{y};
}

std::vector<Tensor> run(const Form& form, const OperatorCall& call) {
  const auto own = call.arguments.last(form.num_tensors() + 2);
  const double eps = own.back().number.to_double();
  const Norm norm{optional_of(own[form.shape_at() + 1]),
                  form.centred ? optional_of(own[3]) : std::nullopt,
                  std::isnan(eps) ? std::nullopt : std::optional(eps),
                  static_cast<int>(integer_of(own[form.shape_at()]))};
  const NormCall checked(form.name, form.centred, tensor_of(own[0]),
                         form.has_residual ? own[1].tensor : nullptr, norm);
  if (call.order == 0) return checked.forward();
  if (call.order > 1)
    return differentiate(std::bind_front(compose, form, checked),
                         {form.num_tensors(), form.num_outputs()}, call);

  const NormCall::Gradients gradients = checked.backward(
      tensor_of(call.arguments[0]), form.has_residual ? call.arguments[1].tensor : nullptr,
      {call.wants(0), call.wants(1), call.wants(form.shape_at()), call.wants(2)});
  std::vector<Tensor> results;
  for (const std::optional<Tensor>& gradient : gradients) {
    if (gradient) results.push_back(*gradient);
  }
  return results;
}

std::string subscripts(const Form& form, std::span<const Argument> arguments) {
  const Shape shape = tensor_of(arguments[0]).shape();
  const int first = shape.rank() - static_cast<int>(integer_of(arguments[form.shape_at()]));
  const std::string x = subscripts_with_whole(shape, first, shape.rank());
  const std::string matrices = form.has_residual ? x + "," + x : x;
  return matrices + "," + x.substr(first) + (form.centred ? "," + x.substr(first) : "") + "->" +
         matrices;
}

Operator describe(const Form& form, std::vector<Parameter> parameters) {
  Operator described{.name = form.name,
                     .parameters = std::move(parameters),
                     .defaults = {nullptr, std::nan("")},
                     .num_outputs = static_cast<int>(form.num_outputs()),
                     .run = std::bind_front(run, form),
                     .subscripts = std::bind_front(subscripts, form),
                     .roles = {{"normalized_shape", Operator::Role::trailing_shape}}};
  if (form.centred) {
    described.defaults = {nullptr, nullptr, 1e-5};
    described.autocast = Autocast::widen_on_gpu;
  } else {
    described.roles.emplace_back("eps", Operator::Role::optional);
  }
  return described;
}

const RegisteredOperator layer_norm_operator([] {
  return describe({"layer_norm", true, false},
                  parameters_of<Ptr, int, Ptr, Ptr, Scalar>(
                      "Ptr x, int normalized_shape, Ptr weight, Ptr bias, Scalar eps"));
});
const RegisteredOperator rms_norm_operator([] {
  return describe(
      {"rms_norm", false, false},
      parameters_of<Ptr, int, Ptr, Scalar>("Ptr x, int normalized_shape, Ptr weight, Scalar eps"));
});
const RegisteredOperator add_rms_norm_operator([] {
  return describe({"add_rms_norm", false, true},
                  parameters_of<Ptr, Ptr, int, Ptr, Scalar>(
                      "Ptr x, Ptr residual, int normalized_shape, Ptr weight, Scalar eps"));
});

}  // namespace
}  // namespace kiln::ops
