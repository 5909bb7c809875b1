// The backward of a product. Nothing is kept from the forward: an epilogue's derivative is given
// the product again, and what it gives for that goes into two more products.
#include <fmt/format.h>

#include "kernels/ops/adapter.h"
#include "kernels/ops/matmul/product.h"
#include "kernels/schedules/matmul/kernel.h"

namespace kiln::ops {
namespace {

/// Adds up the batches that `result` would be broadcast along.
void sum_to(const Tensor& result, const Tensor& terms) {
  Shape kept = terms.shape();
  std::vector<std::int64_t> summed;
  for (int dim = 0; dim < kept.rank(); ++dim) {
    const int result_dim = dim - (kept.rank() - result.rank());
    if (result_dim >= 0 && result.size(result_dim) != 1) continue;
    kept[dim] = 1;
    summed.push_back(dim);
  }
  formulas::sum.over(summed).into(refined(result, kept))(terms);
}

/// A view of [batch..., rows, columns] as one tall matrix.
Tensor stacked(const Tensor& matrices) {
  std::int64_t rows = 1;
  for (int dim = 0; dim + 1 < matrices.rank(); ++dim) rows *= matrices.size(dim);
  return matrices.rank() == 2 ? matrices : matrices.contiguous().reshape({rows, matrices.size(-1)});
}

/// `result = leftᵀ · right`, added up over the batches that `result` lacks.
void contract(const Product& product, const Tensor& result, const Tensor& left,
              const Tensor& right) {
  const auto batches = [](const Tensor& x) {
    return std::span(x.shape().begin(), x.shape().end() - 2);
  };
  if (result.rank() == 2 && std::ranges::equal(batches(left), batches(right))) {
    product.into(result)(stacked(left).transpose(0, 1), stacked(right));
  } else if (const Tensor transposed = left.transpose(-1, -2);
             Factors(product, transposed, right).shape == result.shape()) {
    product.into(result)(transposed, right);
  } else {
    sum_to(result, product.dtype(working_dtype(result.dtype()))(transposed, right));
  }
}

}  // namespace

std::vector<Tensor> Product::call_backward(std::span<const Tensor> grads, const Tensor& a,
                                           const Tensor& b, const Formula& epilogue,
                                           std::span<const Argument> arguments,
                                           std::uint64_t wanted) const {
  return call_partial_backward(std::vector<Argument>(grads.begin(), grads.end()), a, b, epilogue,
                               arguments, wanted);
}

std::vector<Tensor> Product::call_partial_backward(std::span<const Argument> grads, const Tensor& a,
                                                   const Tensor& b, const Formula& epilogue,
                                                   std::span<const Argument> arguments,
                                                   std::uint64_t wanted) const {
  const Factors factors(*this, a, b);
  const FormulaPlan plan = factors.plan(epilogue, arguments);
  const DType dtype = product_dtype(a.dtype(), b.dtype());
  if (grads.size() != plan.output_dtypes.size())
    factors.expect.fail("grads", fmt::format("must have {} gradients, one for each output, not {}",
                                             plan.output_dtypes.size(), grads.size()));
  const Tensor* given = nullptr;
  for (const Argument& grad : grads) {
    if (grad.tensor == nullptr) continue;
    given = grad.tensor;
    if (given->shape() != factors.shape)
      factors.expect.fail("grad",
                          fmt::format("has the shape {}, but the product has {}",
                                      given->shape().to_string(), factors.shape.to_string()));
  }
  if (given == nullptr) factors.expect.fail("grad", "is absent for every output");
  const bool wants_operands = (wanted & 3) != 0;
  if (wants_operands && !dtype.is_float())
    factors.expect.fail(factors.is_linear ? "x" : "a",
                        "has integers, and a product of integers has no gradient");

  // The library's own two pass the gradient on, and do not look at the product.
  const bool passes = &epilogue == &plain_epilogue || &epilogue == &bias_epilogue;
  const Tensor product =
      passes ? *given
             : Product(is_linear_).precision(precision_).dtype(accumulator_dtype(dtype))(a, b);
  const Tensor grad =
      passes || !wants_operands ? *given : Tensor::empty(factors.shape, dtype, a.device());
  const std::vector<Parameter>& parameters = epilogue.definition().parameters;
  FormulaOptions options{.only = std::vector<std::string>()};
  for (std::size_t i = 1, bit = 2; i < parameters.size(); ++i) {
    if (plan.arguments[i].tensor == nullptr || (wanted >> bit++ & 1) == 0) continue;
    options.only->push_back(parameters[i].name);
    options.into.push_back(Tensor::empty_like(*plan.arguments[i].tensor));
  }
  std::vector<Tensor> results = options.into;
  if (wants_operands && !passes) {
    options.only->push_back(parameters[0].name);
    options.into.push_back(grad);
  }
  std::vector<Argument> all(grads.begin(), grads.end());
  all.emplace_back(product);
  all.insert(all.end(), arguments.begin(), arguments.end());
  if (!options.into.empty()) epilogue.derivative().call(all, options);

  const Product multiply = matmul.precision(precision_);
  const Tensor matrix = factors.as_result(grad);
  if ((wanted & 2) != 0) {
    results.insert(results.begin(), Tensor::empty_like(b));
    contract(multiply, factors.as_b(results[0]), factors.a, matrix);
  }
  if ((wanted & 1) != 0) {
    results.insert(results.begin(), Tensor::empty_like(a));
    contract(multiply, factors.as_a(results[0]), matrix.transpose(-1, -2),
             factors.b.transpose(-1, -2));
  }
  return results;
}

std::vector<Tensor> Product::backward(const Tensor& grad, const Tensor& a, const Tensor& b,
                                      const std::optional<Tensor>& bias) const {
  return bias ? backward({grad}, a, b, bias_epilogue, *bias)
              : backward({grad}, a, b, plain_epilogue);
}

}  // namespace kiln::ops
