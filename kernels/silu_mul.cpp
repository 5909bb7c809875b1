#include "kernels/common.h"

namespace kiln::ops {
namespace kernels {

KILN_KERNEL(silu_mul, Ptr gate, Ptr up, Ptr y, Index n, int BLOCK_SIZE) {
  const FastMath fast(is_16_bit(y));
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  auto g = cast(load(gate + offsets, mask), working_dtype(gate));
  auto u = load(up + offsets, mask);
  store(y + offsets, g * sigmoid(g) * u, mask);
}

KILN_KERNEL(silu_mul_backward, Ptr grad, Ptr gate, Ptr up, Ptr grad_gate, Ptr grad_up, Index n,
            int BLOCK_SIZE) {
  const FastMath fast(is_16_bit(grad_gate));
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  auto dy = load(grad + offsets, mask);
  auto g = cast(load(gate + offsets, mask), working_dtype(gate));
  auto u = load(up + offsets, mask);
  auto s = sigmoid(g);
  auto silu = g * s;
  store(grad_gate + offsets, (s + silu * (1 - s)) * u * dy, mask);
  store(grad_up + offsets, silu * dy, mask);
}

const std::array presets{preset(silu_mul), preset(silu_mul_backward)};

}  // namespace kernels

Tensor silu_mul(const Tensor& gate, const Tensor& up) {
  check_inputs("silu_mul", {{"gate", gate}, {"up", up}});
  Tensor y = Tensor::empty_like(gate);
  kernels::silu_mul[blocks(y)](gate, up, y, y.numel(), block_size);
  return y;
}

std::array<Tensor, 2> silu_mul_backward(const Tensor& grad, const Tensor& gate, const Tensor& up) {
  check_inputs("silu_mul_backward", {{"grad", grad}, {"gate", gate}, {"up", up}});
  Tensor grad_gate = Tensor::empty_like(gate);
  Tensor grad_up = Tensor::empty_like(up);
  kernels::silu_mul_backward[blocks(grad)](grad, gate, up, grad_gate, grad_up, grad.numel(),
                                           block_size);
  return {std::move(grad_gate), std::move(grad_up)};
}

}  // namespace kiln::ops
