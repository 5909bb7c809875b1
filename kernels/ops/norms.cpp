#include "kernels/ops/norms.h"

#include <limits>

#include "kernels/ops/rows.h"

namespace kiln::ops {
namespace {

using Chunk = Rows::Chunk;

/// The input, less its mean if it is centred; 0 outside the rows.
class Deviation {
 public:
  Deviation(const Rows& rows, const Ptr& x, const Ptr& residual, bool centred)
      : x_(x), residual_(residual) {
    if (centred) mean_ = rows.sum([&](const Chunk& chunk) { return input(chunk); }) / rows.length();
  }

  /// The sum is rounded, as it would be if it were not fused.
  Value input(const Chunk& chunk) const {
    return residual_.present() ? round_to(chunk.load(x_) + chunk.load(residual_), x_.dtype())
                               : chunk.load(x_);
  }
  Value operator()(const Chunk& chunk) const {
    return mean_ ? chunk.masked(input(chunk) - *mean_) : input(chunk);
  }

 private:
  Ptr x_;
  Ptr residual_;
  std::optional<Value> mean_;
};

Value weighted(const Chunk& chunk, const Value& value, const Ptr& weight) {
  return weight.present() ? value * chunk.load_by_column(weight) : value;
}

/// The correctly rounded quotient, unless the result has 16 bits.
Value inverse_root(const Value& x, const Ptr& result) {
  return result.dtype().size() == 2 ? rsqrt(x) : 1 / sqrt(x);
}

KILN_ROW_KERNEL(norm_rows, Ptr x, Ptr residual, Ptr weight, Ptr bias, Ptr y, Ptr sum, Scalar eps,
                bool CENTRED) {
  const Deviation deviation(rows, x, residual, CENTRED);
  const Value squares =
      rows.sum([&](const Chunk& chunk) { return deviation(chunk) * deviation(chunk); });
  const Value scale = inverse_root(squares / rows.length() + eps, x);
  rows.write({y, sum}, [&](const Chunk& chunk) {
    const Value scaled = weighted(chunk, deviation(chunk) * scale, weight);
    return Tiles{bias.present() ? scaled + chunk.load_by_column(bias) : scaled,
                 deviation.input(chunk)};
  });
}

// It has the row in hand anyway, so it finds the mean and the scale again rather than saving them.
KILN_ROW_KERNEL(norm_backward_rows, Ptr x, Ptr residual, Ptr weight, Ptr grad, Ptr grad_sum,
                Ptr grad_x, Ptr grad_residual, Ptr weight_sums, Ptr bias_sums, Scalar eps,
                bool CENTRED) {
  rows.sum_over_rows({weight_sums, bias_sums}, {x, residual, grad, grad_sum}, [&] {
    const Deviation deviation(rows, x, residual, CENTRED);
    const auto pull = [&](const Chunk& chunk) { return weighted(chunk, chunk.load(grad), weight); };
    const Tiles sums = rows.sums(CENTRED ? 3 : 2, [&](const Chunk& chunk) {
      Tiles terms{deviation(chunk) * deviation(chunk), pull(chunk) * deviation(chunk)};
      if (CENTRED) terms.push_back(pull(chunk));
      return terms;
    });
    const Value share = 1 / rows.length();
    const Value scale = inverse_root(sums[0] * share + eps, x);
    const Value along = sums[1] * share * scale;
    rows.write({grad_x, grad_residual}, [&](const Chunk& chunk) {
      const Value normalised = deviation(chunk) * scale;
      const Value own =
          ((CENTRED ? pull(chunk) - sums[2] * share : pull(chunk)) - normalised * along) * scale;
      const Value total = grad_sum.present() ? own + chunk.load(grad_sum) : own;
      return Tiles{total, total, chunk.load(grad) * normalised, chunk.load(grad)};
    });
  });
}

std::optional<Tensor> dense(const Tensor* tensor) {
  return tensor != nullptr ? std::optional(contiguous(*tensor)) : std::nullopt;
}
std::optional<Tensor> dense(const std::optional<Tensor>& tensor) {
  return dense(tensor ? &*tensor : nullptr);
}

NormGradients named(const NormCall& call, const Tensor& grad, const Tensor* grad_sum = nullptr) {
  const NormCall::Gradients all = call.backward(grad, grad_sum, {true, false, true, true});
  return {*all[0], all[2], all[3]};
}

}  // namespace

NormCall::NormCall(const char* name, bool centred, const Tensor& x, const Tensor* residual,
                   const Norm& norm)
    : expect{name},
      centred(centred),
      x(x),
      residual(residual),
      norm(norm),
      eps(norm.eps.value_or(centred            ? 1e-5
                            : x.dtype() == f64 ? std::numeric_limits<double>::epsilon()
                                               : std::numeric_limits<float>::epsilon())) {
  expect.floats("x", x);
  if (norm.dims < 1 || norm.dims > x.rank())
    expect.fail("x", "has the shape " + x.shape().to_string() + ", of which the last " +
                         std::to_string(norm.dims) + " dimensions cannot be normalised");
  const Shape last(std::span(x.shape().end() - norm.dims, x.shape().end()));
  length = last.numel();
  rows = Shape(std::span(x.shape().begin(), x.shape().end() - norm.dims)).numel();
  if (norm.weight) expect.beside(x, "weight", *norm.weight, last);
  if (norm.bias) expect.beside(x, "bias", *norm.bias, last);
  if (residual != nullptr) expect.beside(x, "residual", *residual, x.shape());
}

std::vector<Tensor> NormCall::forward() const {
  std::vector results{Tensor::empty_like(x)};
  if (residual != nullptr) results.push_back(Tensor::empty_like(x));
  norm_rows.launch(
      RowPlan::Work::holds_one, rows, length,
      {contiguous(x), dense(residual), dense(norm.weight), dense(norm.bias), results[0],
       residual != nullptr ? Argument(results[1]) : nullptr, eps, centred});
  return results;
}

NormCall::Gradients NormCall::backward(const Tensor& grad, const Tensor* grad_sum,
                                       std::array<bool, 4> wanted) const {
  expect.beside(x, "grad", grad, x.shape());
  if (grad_sum != nullptr) expect.beside(x, "grad_sum", *grad_sum, x.shape());
  const std::array<const Tensor*, 4> inputs{&x, residual, norm.weight ? &*norm.weight : nullptr,
                                            norm.bias ? &*norm.bias : nullptr};
  const RowPlan plan = RowPlan::choose(RowPlan::Work::sums_over_rows, x.dtype(), rows, length);
  Gradients gradients;
  Gradients written;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!wanted.at(i) || inputs.at(i) == nullptr) continue;
    gradients.at(i) = Tensor::empty_like(*inputs.at(i));
    written.at(i) =
        i < 2 ? gradients.at(i)
              : Tensor::empty({plan.programs, length}, working_dtype(x.dtype()), x.device());
  }
  norm_backward_rows.launch(
      plan, rows, length,
      {contiguous(x), dense(residual), dense(norm.weight), contiguous(grad), dense(grad_sum),
       written[0], written[1], written[2], written[3], eps, centred});
  for (const std::size_t i : {2, 3}) {
    if (gradients.at(i)) sum_into(*gradients.at(i), *written.at(i), 0);
  }
  return gradients;
}

Tensor layer_norm(const Tensor& x, const Norm& norm) {
  return NormCall("layer_norm", true, x, nullptr, norm).forward()[0];
}
Tensor rms_norm(const Tensor& x, const Norm& norm) {
  return NormCall("rms_norm", false, x, nullptr, norm).forward()[0];
}

std::array<Tensor, 2> add_rms_norm(const Tensor& x, const Tensor& residual, const Norm& norm) {
  const std::vector<Tensor> results = NormCall("add_rms_norm", false, x, &residual, norm).forward();
  return {results[0], results[1]};
}

NormGradients layer_norm_backward(const Tensor& grad, const Tensor& x, const Norm& norm) {
  return named({"layer_norm", true, x, nullptr, norm}, grad);
}
NormGradients rms_norm_backward(const Tensor& grad, const Tensor& x, const Norm& norm) {
  return named({"rms_norm", false, x, nullptr, norm}, grad);
}

NormGradients add_rms_norm_backward(const Tensor& grad, const Tensor& grad_sum, const Tensor& x,
                                    const Tensor& residual, const Norm& norm) {
  return named({"add_rms_norm", false, x, &residual, norm}, grad, &grad_sum);
}

}  // namespace kiln::ops
