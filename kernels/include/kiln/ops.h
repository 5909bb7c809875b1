/// @file
/// The elementwise operators of the library, with PyTorch's names, defaults and results.
///
/// Each is an elementwise formula (see formula.h). It takes any strides, broadcasts, has a
/// backward, and can be called in other formulas.
///
///     Tensor y = ops::leaky_relu(x, 0.1);
///     Tensor grad_x = ops::leaky_relu.backward(grad, x, 0.1)[0];
#pragma once

#include <kiln/formula.h>
#include <kiln/matmul.h>
#include <kiln/row_ops.h>

#include <array>
#include <cstdint>

#pragma GCC visibility push(default)
/// The operator library.
namespace kiln::ops {

/// The form of GELU, as in PyTorch's `approximate` argument.
enum class Approximate : std::uint8_t {
  none,  ///< The exact form, which uses the error function.
  tanh   ///< The tanh approximation.
};

/// `relu(x)` is `max(x, 0)`. It keeps an integer dtype.
extern const Elementwise relu;
/// `relu6(x)` clamps `x` to [0, 6].
extern const Elementwise relu6;
/// `leaky_relu(x, negative_slope = 0.01)` scales negative elements by the slope.
extern const Elementwise leaky_relu;
/// `prelu(x, weight)` is `leaky_relu` with a slope for each index of dimension 1.
extern const Elementwise prelu;
/// `squared_relu(x)` is the square of `relu(x)`.
extern const Elementwise squared_relu;
/// `threshold(x, threshold, value)` is `value` where `x <= threshold`, and `x` elsewhere.
extern const Elementwise threshold;
/// `hardtanh(x, min_val = -1, max_val = 1)` clamps `x`. Throws if `min_val` is above `max_val`.
extern const Elementwise hardtanh;
/// `hardsigmoid(x)` is `(x + 3) / 6`, clamped to [0, 1].
extern const Elementwise hardsigmoid;
/// `hardswish(x)` is `x * hardsigmoid(x)`.
extern const Elementwise hardswish;
/// `hardshrink(x, lambd = 0.5)` is 0 where `abs(x) <= lambd`, and `x` elsewhere.
extern const Elementwise hardshrink;
/// `softshrink(x, lambd = 0.5)` moves `x` towards 0 by at most `lambd`, which must not be negative.
extern const Elementwise softshrink;

/// `exp(x)` is e to the power `x`.
extern const Elementwise exp;
/// `sigmoid(x)` is `1 / (1 + exp(-x))`.
extern const Elementwise sigmoid;
/// `logsigmoid(x)` is `log(sigmoid(x))`, without overflow.
extern const Elementwise logsigmoid;
/// `tanh(x)` is the hyperbolic tangent.
extern const Elementwise tanh;
/// `tanhshrink(x)` is `x - tanh(x)`.
extern const Elementwise tanhshrink;
/// `softsign(x)` is `x / (1 + abs(x))`.
extern const Elementwise softsign;
/// `softplus(x, beta = 1, threshold = 20)` is `log(1 + exp(beta * x)) / beta`. It is `x` where
/// `beta * x > threshold`.
extern const Elementwise softplus;
/// `elu(x, alpha = 1)` is `x` where that is positive, and `alpha * expm1(x)` elsewhere.
extern const Elementwise elu;
/// `selu(x)` is about `1.0507 * elu(x, 1.6733)`.
extern const Elementwise selu;
/// `celu(x, alpha = 1)` is `x` where that is positive, and `alpha * expm1(x / alpha)` elsewhere.
/// `alpha` must not be 0.
extern const Elementwise celu;
/// `silu(x)` is `x * sigmoid(x)`.
extern const Elementwise silu;
/// `mish(x)` is `x * tanh(softplus(x))`.
extern const Elementwise mish;
/// `gelu(x, approximate = Approximate::none)` is `x * ndtr(x)`, or its tanh approximation.
extern const Elementwise gelu;
/// `gelu_tanh(x)` is `gelu(x, Approximate::tanh)`.
extern const Elementwise gelu_tanh;
/// `swish(x, beta = 1)` is `x * sigmoid(beta * x)`.
extern const Elementwise swish;
/// `quick_gelu(x)` is `swish(x, 1.702)`.
extern const Elementwise quick_gelu;

/// `silu_mul(gate, up)` is `silu(gate) * up`, which is known as SwiGLU.
extern const Elementwise silu_mul;
/// `gelu_mul(gate, up, approximate = Approximate::none)` is `gelu(gate, approximate) * up`.
extern const Elementwise gelu_mul;
/// `relu_mul(gate, up)` is `relu(gate) * up`.
extern const Elementwise relu_mul;
/// `clamped_swiglu(gate, up, alpha = 1.702, limit = 7)` is
/// `swish(minimum(gate, limit), alpha) * (clamp(up, -limit, limit) + 1)`.
extern const Elementwise clamped_swiglu;

/// `bias_relu(x, bias)` is `relu(x + bias)`.
extern const Elementwise bias_relu;
/// `bias_gelu(x, bias, approximate = Approximate::none)` is `gelu(x + bias, approximate)`.
extern const Elementwise bias_gelu;
/// `bias_silu(x, bias)` is `silu(x + bias)`.
extern const Elementwise bias_silu;

/// `to_fp8(x, scale, dtype = f8e4m3)` is `x / scale` in an fp8 dtype. It saturates.
extern const Elementwise to_fp8;
/// `from_fp8(x, scale, dtype = bf16)` is `x * scale` in `dtype`.
extern const Elementwise from_fp8;

/// The in-place form of an operator, such as `relu_`.
struct InPlace {
  /// Overwrites `x` with the operator's result, and returns `x`.
  template <class... Arguments>
  Tensor operator()(const Tensor& x, const Arguments&... arguments) const {
    return formula.into(x)(x, arguments...);
  }

  const Elementwise& formula;  ///< The operator that is applied.
};

///@{
/// Overwrites its first tensor and returns it. It takes the arguments of the operator whose name
/// has no trailing underscore.
extern const InPlace relu_;
extern const InPlace relu6_;
extern const InPlace leaky_relu_;
extern const InPlace prelu_;
extern const InPlace squared_relu_;
extern const InPlace threshold_;
extern const InPlace hardtanh_;
extern const InPlace hardsigmoid_;
extern const InPlace hardswish_;
extern const InPlace hardshrink_;
extern const InPlace softshrink_;
extern const InPlace exp_;
extern const InPlace sigmoid_;
extern const InPlace logsigmoid_;
extern const InPlace tanh_;
extern const InPlace tanhshrink_;
extern const InPlace softsign_;
extern const InPlace softplus_;
extern const InPlace elu_;
extern const InPlace selu_;
extern const InPlace celu_;
extern const InPlace silu_;
extern const InPlace mish_;
extern const InPlace gelu_;
extern const InPlace gelu_tanh_;
extern const InPlace swish_;
extern const InPlace quick_gelu_;
extern const InPlace silu_mul_;
extern const InPlace gelu_mul_;
extern const InPlace relu_mul_;
extern const InPlace clamped_swiglu_;
extern const InPlace bias_relu_;
extern const InPlace bias_gelu_;
extern const InPlace bias_silu_;
///@}

/// Splits the last dimension of `x` into the views `gate` and `up`. Throws `ArgumentError` unless
/// that dimension is even.
std::array<Tensor, 2> split_gate(const Tensor& x, Split split);

/// A gated activation that takes `gate` and `up` from one tensor.
///
///     Tensor y = ops::gelu_and_mul(x, ops::Split::halves, ops::Approximate::tanh);
struct Gated {
  /// Splits `x` with `split_gate`, and calls the formula on both parts and any further arguments.
  template <class... Arguments>
  Tensor operator()(const Tensor& x, Split split = Split::halves,
                    const Arguments&... arguments) const {
    const auto [gate, up] = split_gate(x, split);
    return formula(gate, up, arguments...);
  }

  /// Returns the gradient of `x`, from one launch.
  template <class... Arguments>
  Tensor backward(const Tensor& grad, const Tensor& x, Split split = Split::halves,
                  const Arguments&... arguments) const {
    const auto [gate, up] = split_gate(x, split);
    Tensor grad_x = Tensor::empty_like(x);
    const auto [grad_gate, grad_up] = split_gate(grad_x, split);
    formula.into(grad_gate, grad_up).backward(grad, gate, up, arguments...);
    return grad_x;
  }

  const Elementwise& formula;  ///< The operator of `gate` and `up`.
};

///@{
/// The forms of `silu_mul`, `gelu_mul`, `relu_mul` and `clamped_swiglu` that take `gate` and `up`
/// from one tensor.
extern const Gated silu_and_mul;
extern const Gated gelu_and_mul;
extern const Gated relu_and_mul;
extern const Gated clamped_swiglu_and_mul;
///@}

}  // namespace kiln::ops
#pragma GCC visibility pop
