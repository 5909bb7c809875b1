// The norms under PyTorch's signatures, which take no broadcasts and name the reduced dimensions.
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/ops/adapter.h"

namespace kiln::ops {
namespace {

Shape dimensions_from(int first, int rank) {
  std::vector<std::int64_t> dims(rank - first);
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

/// `tensors` are `x`, the residual if the formula has one, the weight and the bias.
Adapter adapt_norm(const Formula& formula, std::span<const Argument> tensors, std::int64_t dims,
                   std::optional<double> eps) {
  const Expect expect{formula.name().c_str()};
  const Tensor& x = tensor_of(tensors[0]);
  expect.floats("x", x);
  if (dims < 1 || dims > x.rank())
    expect.fail("x", "has the shape " + x.shape().to_string() + ", of which the last " +
                         std::to_string(dims) + " dimensions cannot be normalised");
  const Shape last(std::span(x.shape().end() - dims, x.shape().end()));
  const auto num_outputs = static_cast<std::size_t>(formula.definition().num_outputs);
  for (std::size_t i = 1; i < tensors.size(); ++i) {
    if (tensors[i].tensor != nullptr)
      expect.beside(x, formula.definition().parameters[i].name.c_str(), *tensors[i].tensor,
                    i < num_outputs ? x.shape() : last);
  }
  const bool is_centred = &formula == &formulas::layer_norm;
  Few<Argument> further(num_outputs + 2 - tensors.size(), nullptr);
  further.emplace_back(eps.value_or(is_centred         ? 1e-5
                                    : x.dtype() == f64 ? std::numeric_limits<double>::epsilon()
                                                       : std::numeric_limits<float>::epsilon()));
  return {.expect = expect,
          .formula = formula,
          .inputs = Few<View>(tensors.size()),
          .outputs = Few<View>(num_outputs),
          .further = further,
          .over = dimensions_from(x.rank() - static_cast<int>(dims), x.rank()),
          .result_shape = x.shape(),
          .keeps_layout = !is_centred};
}

/// It is a layer_norm of [samples, groups, channels of a group, ...].
Adapter adapt_groups(std::span<const Argument> tensors, std::int64_t num_groups, double eps) {
  const Expect expect{"group_norm"};
  const Tensor& x = tensor_of(tensors[0]);
  expect.floats("x", x);
  if (x.rank() < 2)
    expect.fail("x", "has the shape " + x.shape().to_string() +
                         ", so it has no dimension for the channels");
  if (num_groups < 1 || x.size(1) % num_groups != 0)
    expect.fail(
        "num_groups",
        fmt::format("is {}, which does not divide the {} channels of", num_groups, x.size(1)), "x",
        "into groups");
  for (const std::size_t i : {1, 2}) {
    if (tensors[i].tensor != nullptr)
      expect.beside(x, i == 1 ? "weight" : "bias", *tensors[i].tensor, {x.size(1)});
  }
  std::vector<std::int64_t> whole{x.size(0), num_groups, x.size(1) / num_groups};
  std::vector<std::int64_t> channels(whole.begin() + 1, whole.end());
  whole.insert(whole.end(), x.shape().begin() + 2, x.shape().end());
  channels.resize(x.rank(), 1);
  return {.expect = expect,
          .formula = formulas::layer_norm,
          .inputs = {View{whole}, View{channels}, View{channels}},
          .outputs = {View{whole}},
          .further = {eps},
          .over = dimensions_from(2, x.rank() + 1),
          .result_shape = x.shape(),
          .keeps_layout = true};
}

/// `all` are the gradients, if there are any, and then the tensors that `adapt_norm` takes.
std::vector<Tensor> run_norm(const Formula& formula, int order, std::initializer_list<Argument> all,
                             const Norm& norm, std::uint64_t wanted = ~std::uint64_t{0}) {
  return adapt_norm(formula, std::span(all).last(formula.definition().num_outputs + 2), norm.dims,
                    norm.eps)
      .run({all, order, wanted});
}

NormGradients named(const std::vector<Tensor>& gradients, const Norm& norm) {
  return {gradients[0], norm.weight ? std::optional(gradients[1]) : std::nullopt,
          norm.bias ? std::optional(gradients.back()) : std::nullopt};
}

/// An operator's arguments are (x, [residual], normalized_shape, weight, [bias], eps).
Operator describe_norm(const Formula& formula, std::vector<Parameter> parameters) {
  const auto shape_at = static_cast<std::size_t>(formula.definition().num_outputs);
  const bool is_centred = &formula == &formulas::layer_norm;
  const auto subscripts = [=](std::span<const Argument> arguments) {
    const Shape shape = tensor_of(arguments[0]).shape();
    const int first = shape.rank() - static_cast<int>(integer_of(arguments[shape_at]));
    const std::string x = subscripts_with_whole(shape, first, shape.rank());
    const std::string matrices = shape_at == 2 ? x + "," + x : x;
    return matrices + "," + x.substr(first) + (is_centred ? "," + x.substr(first) : "") + "->" +
           matrices;
  };
  Operator described{.name = formula.name(),
                     .parameters = std::move(parameters),
                     .defaults = {nullptr, std::nan("")},
                     .num_outputs = formula.definition().num_outputs,
                     .subscripts = subscripts,
                     .roles = {{"normalized_shape", Operator::Role::trailing_shape}}};
  if (is_centred) {
    described.defaults = {nullptr, nullptr, 1e-5};
    described.autocast = Autocast::widen_on_gpu;
  } else {
    described.roles.emplace_back("eps", Operator::Role::optional);
  }
  return adapted(described, [&formula, shape_at](std::span<const Argument> arguments) {
    Few<Argument> tensors(arguments.begin(), arguments.end() - 1);
    tensors.erase(tensors.begin() + static_cast<std::ptrdiff_t>(shape_at));
    const double eps = arguments.back().number.to_double();
    return adapt_norm(formula, span_of(tensors), integer_of(arguments[shape_at]),
                      std::isnan(eps) ? std::nullopt : std::optional(eps));
  });
}

const RegisteredOperator layer_norm_operator([] {
  return describe_norm(formulas::layer_norm,
                       parameters_of<Ptr, int, Ptr, Ptr, Scalar>(
                           "Ptr x, int normalized_shape, Ptr weight, Ptr bias, Scalar eps"));
});
const RegisteredOperator rms_norm_operator([] {
  return describe_norm(
      formulas::rms_norm,
      parameters_of<Ptr, int, Ptr, Scalar>("Ptr x, int normalized_shape, Ptr weight, Scalar eps"));
});
const RegisteredOperator add_rms_norm_operator([] {
  return describe_norm(formulas::add_rms_norm,
                       parameters_of<Ptr, Ptr, int, Ptr, Scalar>(
                           "Ptr x, Ptr residual, int normalized_shape, Ptr weight, Scalar eps"));
});

const RegisteredOperator group_norm_operator([] {
  const auto subscripts = [](std::span<const Argument> arguments) {
    const Shape shape = tensor_of(arguments[0]).shape();
    const std::string x = subscripts_with_whole(shape, 1, shape.rank());
    return fmt::format("{0},{1},{1}->{0}", x, x[1]);
  };
  return adapted({.name = "group_norm",
                  .parameters = parameters_of<Ptr, int, Ptr, Ptr, Scalar>(
                      "Ptr x, int num_groups, Ptr weight, Ptr bias, Scalar eps"),
                  .defaults = {nullptr, nullptr, 1e-5},
                  .subscripts = subscripts,
                  .autocast = Autocast::widen_on_gpu},
                 [](std::span<const Argument> arguments) {
                   return adapt_groups(std::array{arguments[0], arguments[2], arguments[3]},
                                       integer_of(arguments[1]), arguments[4].number.to_double());
                 });
});

}  // namespace

Tensor layer_norm(const Tensor& x, const Norm& norm) {
  return run_norm(formulas::layer_norm, 0, {x, norm.weight, norm.bias}, norm)[0];
}
Tensor rms_norm(const Tensor& x, const Norm& norm) {
  return run_norm(formulas::rms_norm, 0, {x, norm.weight, norm.bias}, norm)[0];
}
std::array<Tensor, 2> add_rms_norm(const Tensor& x, const Tensor& residual, const Norm& norm) {
  return detail::as_outputs<2>(
      run_norm(formulas::add_rms_norm, 0, {x, residual, norm.weight, norm.bias}, norm));
}
Tensor group_norm(const Tensor& x, std::int64_t num_groups, const Norm& norm) {
  const std::array<Argument, 3> all{x, norm.weight, norm.bias};
  return adapt_groups(all, num_groups, norm.eps.value_or(1e-5)).run({all})[0];
}

NormGradients layer_norm_backward(const Tensor& grad, const Tensor& x, const Norm& norm) {
  return named(run_norm(formulas::layer_norm, 1, {grad, x, norm.weight, norm.bias}, norm), norm);
}
NormGradients rms_norm_backward(const Tensor& grad, const Tensor& x, const Norm& norm) {
  return named(run_norm(formulas::rms_norm, 1, {grad, x, norm.weight, norm.bias}, norm), norm);
}
NormGradients add_rms_norm_backward(const Tensor& grad, const Tensor& grad_sum, const Tensor& x,
                                    const Tensor& residual, const Norm& norm) {
  constexpr std::uint64_t all_but_the_residual = 0b1101;
  return named(
      run_norm(formulas::add_rms_norm, 1, {grad, grad_sum, x, residual, norm.weight, norm.bias},
               norm, all_but_the_residual),
      norm);
}
NormGradients group_norm_backward(const Tensor& grad, const Tensor& x, std::int64_t num_groups,
                                  const Norm& norm) {
  const std::array<Argument, 4> all{grad, x, norm.weight, norm.bias};
  return named(
      adapt_groups(std::span(all).last(3), num_groups, norm.eps.value_or(1e-5)).run({all, 1}),
      norm);
}

}  // namespace kiln::ops
