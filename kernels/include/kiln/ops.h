// The operator library, with PyTorch's names, defaults and results. Each operator here is an
// elementwise formula (see formula.h): it takes any strides, broadcasts, has a backward, and can be
// called in other formulas.
#pragma once

#include <kiln/formula.h>
#include <kiln/matmul.h>
#include <kiln/row_ops.h>

#include <array>
#include <cstdint>

namespace kiln::ops {

enum class Approximate : std::uint8_t { none, tanh };

extern const Elementwise relu;        ///< (x), for integers too
extern const Elementwise relu6;       ///< (x)
extern const Elementwise leaky_relu;  ///< (x, negative_slope = 0.01)
extern const Elementwise prelu;       ///< (x, weight), with a weight for each index of dimension 1
extern const Elementwise squared_relu;  ///< (x)
extern const Elementwise threshold;     ///< (x, threshold, value)
extern const Elementwise hardtanh;      ///< (x, min_val = -1, max_val = 1)
extern const Elementwise hardsigmoid;   ///< (x)
extern const Elementwise hardswish;     ///< (x)
extern const Elementwise hardshrink;    ///< (x, lambd = 0.5)
extern const Elementwise softshrink;    ///< (x, lambd = 0.5)

extern const Elementwise exp;         ///< (x)
extern const Elementwise sigmoid;     ///< (x)
extern const Elementwise logsigmoid;  ///< (x)
extern const Elementwise tanh;        ///< (x)
extern const Elementwise tanhshrink;  ///< (x)
extern const Elementwise softsign;    ///< (x)
extern const Elementwise softplus;    ///< (x, beta = 1, threshold = 20)
extern const Elementwise elu;         ///< (x, alpha = 1)
extern const Elementwise selu;        ///< (x)
extern const Elementwise celu;        ///< (x, alpha = 1)
extern const Elementwise silu;        ///< (x)
extern const Elementwise mish;        ///< (x)
extern const Elementwise gelu;        ///< (x, approximate = Approximate::none)
extern const Elementwise gelu_tanh;   ///< (x): gelu with Approximate::tanh
extern const Elementwise swish;       ///< (x, beta = 1): x * sigmoid(beta * x)
extern const Elementwise quick_gelu;  ///< (x): swish with a beta of 1.702

extern const Elementwise silu_mul;  ///< (gate, up): silu(gate) * up
extern const Elementwise gelu_mul;  ///< (gate, up, approximate = Approximate::none)
extern const Elementwise relu_mul;  ///< (gate, up)
/// (gate, up, alpha = 1.702, limit = 7): swish(min(gate, limit), alpha) * (clamp(up, ±limit) + 1)
extern const Elementwise clamped_swiglu;

extern const Elementwise bias_relu;  ///< (x, bias): relu(x + bias)
extern const Elementwise bias_gelu;  ///< (x, bias, approximate = Approximate::none)
extern const Elementwise bias_silu;  ///< (x, bias)

extern const Elementwise to_fp8;    ///< (x, scale, dtype = f8e4m3): x / scale, saturating
extern const Elementwise from_fp8;  ///< (x, scale, dtype = bf16): x * scale

/// An operator that overwrites its first tensor, and returns it.
struct InPlace {
  template <class... Arguments>
  Tensor operator()(const Tensor& x, const Arguments&... arguments) const {
    return formula.into(x)(x, arguments...);
  }

  const Elementwise& formula;
};

extern const InPlace relu_, relu6_, leaky_relu_, prelu_, squared_relu_, threshold_, hardtanh_,
    hardsigmoid_, hardswish_, hardshrink_, softshrink_, exp_, sigmoid_, logsigmoid_, tanh_,
    tanhshrink_, softsign_, softplus_, elu_, selu_, celu_, silu_, mish_, gelu_, gelu_tanh_, swish_,
    quick_gelu_, silu_mul_, gelu_mul_, relu_mul_, clamped_swiglu_, bias_relu_, bias_gelu_,
    bias_silu_;

/// The views `gate` and `up`. Throws unless the last dimension is even.
std::array<Tensor, 2> split_gate(const Tensor& x, Split split);

/// An operator of `gate` and `up` that takes both from one tensor. Further arguments are passed on.
struct Gated {
  template <class... Arguments>
  Tensor operator()(const Tensor& x, Split split = Split::halves,
                    const Arguments&... arguments) const {
    const auto [gate, up] = split_gate(x, split);
    return formula(gate, up, arguments...);
  }

  /// The gradient of `x`, from one launch.
  template <class... Arguments>
  Tensor backward(const Tensor& grad, const Tensor& x, Split split = Split::halves,
                  const Arguments&... arguments) const {
    const auto [gate, up] = split_gate(x, split);
    Tensor grad_x = Tensor::empty_like(x);
    const auto [grad_gate, grad_up] = split_gate(grad_x, split);
    formula.into(grad_gate, grad_up).backward(grad, gate, up, arguments...);
    return grad_x;
  }

  const Elementwise& formula;
};

extern const Gated silu_and_mul, gelu_and_mul, relu_and_mul, clamped_swiglu_and_mul;

}  // namespace kiln::ops
