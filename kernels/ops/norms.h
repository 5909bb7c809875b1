// rms_norm, with or without a residual, and layer_norm, which first subtracts the mean.
#pragma once

#include "kernels/ops/support.h"

namespace kiln::ops {

/// A call's arguments, which it checks.
struct NormCall {
  NormCall(const char* name, bool centred, const Tensor& x, const Tensor* residual,
           const Norm& norm);

  /// The result, and with a residual the sum.
  std::vector<Tensor> forward() const;

  /// For `x`, the residual, the weight and the bias.
  using Gradients = std::array<std::optional<Tensor>, 4>;
  Gradients backward(const Tensor& grad, const Tensor* grad_sum, std::array<bool, 4> wanted) const;

  Expect expect;
  bool centred;
  const Tensor& x;
  const Tensor* residual;
  const Norm& norm;
  double eps;
  std::int64_t rows = 1;
  std::int64_t length = 1;
};

}  // namespace kiln::ops
