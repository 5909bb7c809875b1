#include "kernels/common.h"

namespace kiln::ops {
namespace kernels {

KILN_KERNEL(sigmoid, Ptr x, Ptr y, Index n, int BLOCK_SIZE) {
  const FastMath fast(is_16_bit(y));
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  store(y + offsets, kiln::sigmoid(load(x + offsets, mask)), mask);
}

KILN_KERNEL(exp, Ptr x, Ptr y, Index n, int BLOCK_SIZE) {
  const FastMath fast(is_16_bit(y));
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  store(y + offsets, kiln::exp(load(x + offsets, mask)), mask);
}

const std::array presets{preset(sigmoid), preset(exp)};

}  // namespace kernels

Tensor sigmoid(const Tensor& x) {
  check_inputs("sigmoid", {{"x", x}});
  Tensor y = Tensor::empty_like(x);
  kernels::sigmoid[blocks(x)](x, y, x.numel(), block_size);
  return y;
}

Tensor exp(const Tensor& x) {
  check_inputs("exp", {{"x", x}});
  Tensor y = Tensor::empty_like(x);
  kernels::exp[blocks(x)](x, y, x.numel(), block_size);
  return y;
}

}  // namespace kiln::ops
