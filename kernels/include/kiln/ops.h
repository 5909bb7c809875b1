// The operator library. An operator runs on its tensors' device and that device's current stream.
//
// Its tensors are contiguous, of any size, and agree in shape, dtype and device. They are f16,
// bf16, f32 or f64 unless it says otherwise. 16-bit ones are computed in f32 and rounded once.
#pragma once

#include <kiln/tensor.h>

#include <array>

namespace kiln::ops {

/// max(x, 0), for integers too. NaN stays NaN.
Tensor relu(const Tensor& x);
/// The gradient of `relu`'s input, from the gradient of its output and that output.
Tensor relu_backward(const Tensor& grad, const Tensor& y);

/// Multiplies the negative elements of `x` by the slope, in place, and returns `x`.
Tensor leaky_relu_(const Tensor& x, double negative_slope = 0.01);

Tensor sigmoid(const Tensor& x);
Tensor exp(const Tensor& x);

/// silu(gate) * up, where silu(x) = x * sigmoid(x).
Tensor silu_mul(const Tensor& gate, const Tensor& up);
/// The gradients of `gate` and of `up`, from one launch.
std::array<Tensor, 2> silu_mul_backward(const Tensor& grad, const Tensor& gate, const Tensor& up);

}  // namespace kiln::ops
