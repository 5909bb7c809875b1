// The operators that work along an axis, with PyTorch's results. They take any strides and any row
// length, compute in f32 (f64 for f64), and give contiguous results in the dtype of `x`. A backward
// takes the result's gradient and then the same arguments.
#pragma once

#include <kiln/tensor.h>

#include <array>
#include <cstdint>
#include <optional>

namespace kiln::ops {

/// Where two values that belong together lie in the last dimension of one tensor.
enum class Split : std::uint8_t {
  halves,       ///< In the first half, and in the second.
  interleaved,  ///< In an even column, and in the next.
};

/// For integers, an i64.
Tensor sum(const Tensor& x, int axis, bool keep_axis = false);
Tensor sum_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis = false);
/// PyTorch's `amax`: the values alone, and a gradient that ties share.
Tensor max(const Tensor& x, int axis, bool keep_axis = false);
Tensor max_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis = false);

Tensor softmax(const Tensor& x, int axis = -1);
Tensor softmax_backward(const Tensor& grad, const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);
Tensor log_softmax_backward(const Tensor& grad, const Tensor& x, int axis = -1);

/// For `rms_norm` and `layer_norm`.
struct Norm {
  /// They have the normalised dimensions of `x`.
  std::optional<Tensor> weight = std::nullopt;
  std::optional<Tensor> bias = std::nullopt;
  /// By default 1e-5 for `layer_norm`, and for `rms_norm` the epsilon of the dtype it computes in.
  std::optional<double> eps = std::nullopt;
  /// How many of the last dimensions are normalised together.
  int dims = 1;
};

struct NormGradients {
  Tensor x;
  std::optional<Tensor> weight;
  std::optional<Tensor> bias;
};

Tensor layer_norm(const Tensor& x, const Norm& norm = {});
NormGradients layer_norm_backward(const Tensor& grad, const Tensor& x, const Norm& norm = {});
Tensor rms_norm(const Tensor& x, const Norm& norm = {});
NormGradients rms_norm_backward(const Tensor& grad, const Tensor& x, const Norm& norm = {});
/// `rms_norm(x + residual)` and that sum, from one launch. The gradient of `x` is also the
/// residual's.
std::array<Tensor, 2> add_rms_norm(const Tensor& x, const Tensor& residual, const Norm& norm = {});
NormGradients add_rms_norm_backward(const Tensor& grad, const Tensor& grad_sum, const Tensor& x,
                                    const Tensor& residual, const Norm& norm = {});

enum class Reduction : std::uint8_t { none, mean, sum };

/// `x` has the classes in dimension 1, or in its only one. `target` has its other dimensions, and
/// holds a class or `ignore_index`; anything else fails a `device_assert`.
Tensor cross_entropy(const Tensor& x, const Tensor& target, std::int64_t ignore_index = -100,
                     Reduction reduction = Reduction::mean);
Tensor cross_entropy_backward(const Tensor& grad, const Tensor& x, const Tensor& target,
                              std::int64_t ignore_index = -100,
                              Reduction reduction = Reduction::mean);

/// Zeroes each element with the probability `p`, by its row-major index and the seed alone, and
/// scales the rest. The same call on the gradient is its backward, so no mask is kept.
Tensor dropout(const Tensor& x, double p, std::int64_t seed);
/// The same with the seed in one i64 on the device, which a graph can change.
Tensor dropout(const Tensor& x, double p, const Tensor& seed);

/// Rotates each pair (a, b) in the last dimension to (a cos - b sin, a sin + b cos). `cos` and
/// `sin` broadcast to one value for each pair.
Tensor rotary_embedding(const Tensor& x, const Tensor& cos, const Tensor& sin,
                        Split split = Split::halves);
/// The gradient of `x`.
Tensor rotary_embedding_backward(const Tensor& grad, const Tensor& cos, const Tensor& sin,
                                 Split split = Split::halves);

}  // namespace kiln::ops
