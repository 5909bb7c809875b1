#include "kernels/common.h"

namespace kiln::ops {
namespace kernels {

KILN_KERNEL(relu, Ptr x, Ptr y, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  store(y + offsets, maximum(load(x + offsets, mask), 0), mask);
}

KILN_KERNEL(relu_backward, Ptr grad, Ptr y, Ptr grad_x, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  auto dy = load(grad + offsets, mask);
  // As in PyTorch, the gradient is 0 at 0 and passes through a NaN.
  store(grad_x + offsets, where(load(y + offsets, mask) <= 0, 0, dy), mask);
}

KILN_KERNEL(leaky_relu_inplace, Ptr x, Index n, Scalar negative_slope, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  auto v = cast(load(x + offsets, mask), working_dtype(x));
  store(x + offsets, where(v > 0, v, v * negative_slope), mask);
}

const std::array presets{preset(relu), preset(relu_backward), preset(leaky_relu_inplace)};

}  // namespace kernels

Tensor relu(const Tensor& x) {
  check_inputs("relu", {{"x", x}}, Takes::floats_and_integers);
  Tensor y = Tensor::empty_like(x);
  kernels::relu[blocks(x)](x, y, x.numel(), block_size);
  return y;
}

Tensor relu_backward(const Tensor& grad, const Tensor& y) {
  check_inputs("relu_backward", {{"grad", grad}, {"y", y}}, Takes::floats_and_integers);
  Tensor grad_x = Tensor::empty_like(y);
  kernels::relu_backward[blocks(y)](grad, y, grad_x, y.numel(), block_size);
  return grad_x;
}

Tensor leaky_relu_(const Tensor& x, double negative_slope) {
  check_inputs("leaky_relu_", {{"x", x}});
  kernels::leaky_relu_inplace[blocks(x)](x, x.numel(), negative_slope, block_size);
  return x;
}

}  // namespace kiln::ops
