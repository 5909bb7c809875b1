// Operators written out in the block style, to copy from when a formula is not enough. Each takes
// `n` contiguous elements, and is launched as `kernel[cdiv(n, 2048)](..., n, 2048)`.
#pragma once

#include <kiln/kiln.h>

namespace block {

using namespace kiln;

/// The dtype to compute in: f32, or f64 for f64.
inline DType working_dtype(const Ptr& x) { return x.dtype() == f64 ? f64 : f32; }

KILN_KERNEL(block_relu, Ptr x, Ptr y, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  store(y + offsets, maximum(load(x + offsets, mask), 0), mask);
}

KILN_KERNEL(block_relu_backward, Ptr grad, Ptr y, Ptr grad_x, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  auto dy = load(grad + offsets, mask);
  // As in PyTorch, the gradient is 0 at 0 and passes through a NaN.
  store(grad_x + offsets, where(load(y + offsets, mask) <= 0, 0, dy), mask);
}

KILN_KERNEL(block_leaky_relu_, Ptr x, Index n, Scalar negative_slope, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  auto v = cast(load(x + offsets, mask), working_dtype(x));
  store(x + offsets, where(v > 0, v, v * negative_slope), mask);
}

KILN_KERNEL(block_sigmoid, Ptr x, Ptr y, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  store(y + offsets, sigmoid(load(x + offsets, mask)), mask);
}

KILN_KERNEL(block_exp, Ptr x, Ptr y, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  store(y + offsets, exp(load(x + offsets, mask)), mask);
}

KILN_KERNEL(block_silu_mul, Ptr gate, Ptr up, Ptr y, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto mask = offsets < n;
  auto g = cast(load(gate + offsets, mask), working_dtype(gate));
  auto u = load(up + offsets, mask);
  store(y + offsets, g * sigmoid(g) * u, mask);
}

KILN_KERNEL(block_silu_mul_backward, Ptr grad, Ptr gate, Ptr up, Ptr grad_gate, Ptr grad_up,
            Index n, int BLOCK_SIZE) {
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

// One program a row, with `gate` and `up` side by side in it. BLOCK_SIZE is at least `width`.
KILN_KERNEL(block_silu_mul_rows, Ptr x, Ptr y, Index width, int BLOCK_SIZE) {
  auto row = program_id(0);
  auto columns = arange(0, BLOCK_SIZE);
  auto mask = columns < width;
  auto gate = cast(load(x + row * 2 * width + columns, mask), working_dtype(x));
  auto up = load(x + row * 2 * width + width + columns, mask);
  store(y + row * width + columns, gate * sigmoid(gate) * up, mask);
}

}  // namespace block
