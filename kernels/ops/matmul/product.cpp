// A call of `matmul` or `linear`: its shape, its outputs, and all that can be wrong with them.
#include "kernels/ops/matmul/product.h"

#include <fmt/format.h>

#include "kernels/schedules/matmul/launch.h"

namespace kiln::ops {
namespace {

/// A view with one more dimension, of one element, which has `after` others after it.
Tensor with_unit_dimension(const Tensor& tensor, int after) {
  std::vector<std::int64_t> extents{1};
  extents.insert(extents.end(), tensor.shape().begin(), tensor.shape().end());
  Tensor view = tensor.broadcast_to(extents);
  for (int dim = 0; dim < tensor.rank() - after; ++dim) view = view.transpose(dim, dim + 1);
  return view;
}

Tensor checked(const Expect& expect, const char* role, const Tensor& operand) {
  if (operand.rank() == 0 || operand.rank() >= Shape::max_rank)
    expect.fail(role, fmt::format("has {} dimensions, but must have 1 to {}", operand.rank(),
                                  Shape::max_rank - 1));
  if (operand.dtype() == boolean) expect.fail(role, "is boolean; cast it to i8");
  if (operand.dtype().is_encoded())
    expect.fail(role, fmt::format("is {}, which is for storage only", operand.dtype()));
  return operand;
}

}  // namespace

// The dots keep them out of lists of formulas.
const Elementwise plain_epilogue(define_formula(
    "kiln.plain", "Value product", 1, +[](Value product) -> Results { return product; }));
const Elementwise bias_epilogue(define_formula(
    "kiln.bias", "Value product, Value bias", 1,
    +[](Value product, Value bias) -> Results { return product + bias; }));

const Product matmul(/*is_linear=*/false);
const Product linear(/*is_linear=*/true);

Factors::Factors(const Product& product, const Tensor& left, const Tensor& right)
    : expect{product.name()},
      is_linear(product.is_linear()),
      a_is_vector(left.rank() == 1),
      b_is_vector(right.rank() == 1),
      a(as_a(checked(expect, is_linear ? "x" : "a", left))),
      b(as_b(checked(expect, is_linear ? "weight" : "b", right))) {
  const auto refuse = [&](const std::string& of_left, const std::string& of_right,
                          std::string_view problem) {
    expect.fail(is_linear ? "x" : "a", "is " + of_left + " and", is_linear ? "weight" : "b",
                fmt::format("is {}{}", of_right, problem));
  };
  if (a.device() != b.device())
    refuse("on " + a.device().to_string(), "on " + b.device().to_string(), "");
  if (a.size(-1) != b.size(-2))
    refuse(left.shape().to_string(), right.shape().to_string(),
           fmt::format(", so they differ in K: {} and {}", a.size(-1), b.size(-2)));

  std::vector<std::int64_t> extents;
  for (int dim = -std::max(a.rank(), b.rank()); dim < -2; ++dim) {
    const std::int64_t a_extent = dim < -a.rank() ? 1 : a.size(dim);
    const std::int64_t b_extent = dim < -b.rank() ? 1 : b.size(dim);
    if (a_extent != b_extent && a_extent != 1 && b_extent != 1)
      refuse(left.shape().to_string(), right.shape().to_string(),
             ", whose batch dimensions do not broadcast");
    extents.push_back(a_extent == 1 ? b_extent : a_extent);
  }
  if (!a_is_vector) extents.push_back(a.size(-2));
  if (!b_is_vector) extents.push_back(b.size(-1));
  shape = extents;
}

Tensor Factors::as_a(const Tensor& like_left) const {
  return a_is_vector ? with_unit_dimension(like_left, 1) : like_left;
}

Tensor Factors::as_b(const Tensor& like_right) const {
  if (b_is_vector) return with_unit_dimension(like_right, 0);
  return is_linear ? like_right.transpose(-1, -2) : like_right;
}

Tensor Factors::as_result(Tensor like_result) const {
  if (b_is_vector) like_result = with_unit_dimension(like_result, 0);
  return a_is_vector ? with_unit_dimension(like_result, 1) : like_result;
}

FormulaPlan Factors::plan(const Formula& epilogue, std::span<const Argument> arguments,
                          const FormulaOptions& options) const {
  check_epilogue(epilogue);
  static const double placeholder = 0;
  const Tensor product =
      Tensor::borrow(&placeholder, {}, product_dtype(a.dtype(), b.dtype()), a.device())
          .broadcast_to(shape);
  std::vector<Argument> all{product};
  all.insert(all.end(), arguments.begin(), arguments.end());
  FormulaPlan plan = plan_call(epilogue, all, options);
  plan.arguments[0] = nullptr;
  if (plan.inputs[0].shape() != shape)
    expect.fail(
        "epilogue",
        fmt::format("({}) has tensors that broadcast to {}, but the product is {}", epilogue.name(),
                    plan.inputs[0].shape().to_string(), shape.to_string()));
  return plan;
}

std::vector<Tensor> Product::call(const Tensor& a, const Tensor& b, const Formula& epilogue,
                                  std::span<const Argument> arguments) const {
  const Factors factors(*this, a, b);
  const FormulaPlan plan = factors.plan(epilogue, arguments, options_);
  std::vector<Tensor> outputs = options_.into;
  for (const Tensor& output : outputs) {
    if (may_overlap(output, a) || may_overlap(output, b))
      factors.expect.fail("into", "overlaps an operand, which other tiles still have to read");
  }
  while (outputs.size() < plan.output_dtypes.size())
    outputs.push_back(Tensor::empty(factors.shape, plan.output_dtypes[outputs.size()], a.device()));

  MatmulLaunch launch{epilogue, plan.arguments, precision_, factors.a, factors.b, {}};
  for (const Tensor& input : std::span(plan.inputs).subspan(1))
    launch.rest.push_back(factors.as_result(input));
  for (const Tensor& output : outputs) launch.rest.push_back(factors.as_result(output));
  std::move(launch).run();
  return outputs;
}

Tensor Product::operator()(const Tensor& a, const Tensor& b,
                           const std::optional<Tensor>& bias) const {
  return bias ? (*this)(a, b, bias_epilogue, *bias) : (*this)(a, b, plain_epilogue);
}

Product Product::dtype(DType dtype) const {
  Product copy = *this;
  copy.options_.dtype = dtype;
  return copy;
}

Product Product::precision(Precision precision) const {
  Product copy = *this;
  copy.precision_ = Expect{name()}.choice("precision", precision, Precision::tf32);
  return copy;
}

}  // namespace kiln::ops
