// The operators that reduce, with PyTorch's results. They take any strides and any row length, and
// compute in f32 (f64 for f64). A result has the dtype of `x`. It is contiguous, but that of
// `rms_norm`, `add_rms_norm`, `group_norm`, `dropout` and `rotary_embedding` has the layout of `x`.
// A backward takes the result's gradient and then the same arguments.
#pragma once

#include <kiln/formula.h>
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

Tensor mean(const Tensor& x, int axis, bool keep_axis = false);
Tensor mean_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis = false);
/// PyTorch's `var`, which divides by the number of elements less `correction`.
Tensor variance(const Tensor& x, int axis, bool keep_axis = false, double correction = 1);
Tensor variance_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis = false,
                         double correction = 1);
Tensor logsumexp(const Tensor& x, int axis, bool keep_axis = false);
Tensor logsumexp_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis = false);

Tensor softmax(const Tensor& x, int axis = -1);
Tensor softmax_backward(const Tensor& grad, const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);
Tensor log_softmax_backward(const Tensor& grad, const Tensor& x, int axis = -1);

/// For `rms_norm`, `layer_norm` and `group_norm`.
struct Norm {
  /// They have the normalised dimensions of `x`; for `group_norm`, an entry for each channel.
  std::optional<Tensor> weight = std::nullopt;
  std::optional<Tensor> bias = std::nullopt;
  /// By default 1e-5, but for `rms_norm` the epsilon of the dtype it computes in.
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
/// Normalises each of `num_groups` runs of channels, which are dimension 1, in each sample.
Tensor group_norm(const Tensor& x, std::int64_t num_groups, const Norm& norm = {});
NormGradients group_norm_backward(const Tensor& grad, const Tensor& x, std::int64_t num_groups,
                                  const Norm& norm = {});

enum class Reduction : std::uint8_t { none, mean, sum };

/// `x` has the classes in dimension 1, or in its only one. `target` has its other dimensions, and
/// holds a class or `ignore_index`; anything else fails a `device_assert`.
Tensor cross_entropy(const Tensor& x, const Tensor& target, std::int64_t ignore_index = -100,
                     Reduction reduction = Reduction::mean);
Tensor cross_entropy_backward(const Tensor& grad, const Tensor& x, const Tensor& target,
                              std::int64_t ignore_index = -100,
                              Reduction reduction = Reduction::mean);

/// All of the options of `cross_entropy`. With these, `target` may also hold a probability for each
/// element of `x`.
struct CrossEntropyOptions {
  std::int64_t ignore_index = -100;
  Reduction reduction = Reduction::mean;
  /// It has an entry for each class.
  std::optional<Tensor> weight = std::nullopt;
  double label_smoothing = 0;
  /// Each row adds this times the square of its logsumexp. Class weights do not apply to that.
  double z_loss = 0;
  /// The logits are `softcap * tanh(x / softcap)`.
  std::optional<double> softcap = std::nullopt;
  /// The result's, if it is not that of `x`.
  std::optional<DType> dtype = std::nullopt;
};

Tensor cross_entropy(const Tensor& x, const Tensor& target, const CrossEntropyOptions& options);
/// The gradient of `x`.
Tensor cross_entropy_backward(const Tensor& grad, const Tensor& x, const Tensor& target,
                              const CrossEntropyOptions& options);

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

// These are formulas, so they take `.over` and `.backward`, and can be called in your own.

extern const FormulaOf<1> gemma_rms_norm;  ///< (x, weight, eps = 1e-6): rms_norm(x) * (1 + weight)
extern const FormulaOf<1> l2_normalise;    ///< (x, eps = 1e-12): x / max(‖x‖, eps)
/// (x, scale, shift, eps = 1e-6): layer_norm(x) * (1 + scale) + shift
extern const FormulaOf<1> modulated_layer_norm;
/// (x, mask = absent, scale = 1): softmax(x * scale + mask). A boolean mask keeps where it is true.
extern const FormulaOf<1> masked_softmax;
/// (x, target, log_target = false): each row's KL(target ‖ exp(x)). `x` holds log-probabilities.
extern const FormulaOf<1> kl_divergence;
/// (x, target, beta = 0.5): each row's Jensen–Shannon divergence. Both hold log-probabilities, and
/// `beta` is the share of `target` in their mixture.
extern const FormulaOf<1> js_divergence;

/// (x, group = 0, dtype = f8e4m3): `x / scale` as fp8 or i8, and the f32 scales, which map the
/// largest magnitude to the dtype's. There is one for each row, or for each `group` elements.
extern const FormulaOf<2> quantise;
/// (x, residual, weight = absent, eps = 1e-6, group = 0, dtype = f8e4m3): those two for
/// `rms_norm(x + residual)`, and then the sum.
extern const FormulaOf<3> add_rms_norm_quantise;
extern const FormulaOf<2> silu_mul_quantise;  ///< (gate, up, group = 0, dtype = f8e4m3)
/// The same with `gate` and `up` in one tensor.
std::array<Tensor, 2> silu_and_mul_quantise(const Tensor& x, Split split = Split::halves,
                                            int group = 0, DType dtype = f8e4m3);

/// (x, dtype = f8e4m3): the elements and the f8e8m0 scales, one for each 32, of MXFP8; or with
/// f4e2m1x2, of MXFP4.
extern const FormulaOf<2> quantise_mx;
/// (x, global_scale = absent): the f4e2m1x2 elements and the f8e4m3 scales, one for each 16.
extern const FormulaOf<2> quantise_nvfp4;
/// (x): the `global_scale` that lets a row use the whole range; with `.over()`, the whole tensor.
extern const FormulaOf<1> nvfp4_scale;
/// (x, scale, group = 0, dtype = bf16): undoes `quantise`. It also takes packed integers.
extern const FormulaOf<1> dequantise;
extern const FormulaOf<1> dequantise_mx;     ///< (x, scale, dtype = bf16)
extern const FormulaOf<1> dequantise_nvfp4;  ///< (x, scale, global_scale = absent, dtype = bf16)

/// The rows of `weight` that `ids` name, in the shape of `ids` and then that of a row. An id that
/// is out of range fails an assertion on the device.
Tensor embedding(const Tensor& weight, const Tensor& ids);
/// The tensors, one after another along `dim`, in the dtype that they promote to.
Tensor concat(const std::vector<Tensor>& tensors, int dim = 0);

/// The formulas behind the functions above, for use in your own and over several dimensions.
namespace formulas {

extern const FormulaOf<1> sum, max, mean, logsumexp;  ///< (x)
extern const FormulaOf<1> variance;                   ///< (x, correction = 1)
extern const FormulaOf<1> softmax, log_softmax;       ///< (x)
extern const FormulaOf<1> layer_norm;  ///< (x, weight = absent, bias = absent, eps = 1e-5)
extern const FormulaOf<1> rms_norm;    ///< (x, weight = absent, bias = absent, eps = 1e-6)
/// (x, residual, weight = absent, bias = absent, eps = 1e-6)
extern const FormulaOf<2> add_rms_norm;
/// (x, target, divisor = absent, ignore_index = -100): each row's loss, divided by `divisor`.
extern const FormulaOf<1> cross_entropy;
/// (x, p, seed, seed_offset = absent). That is a tensor of one integer, which is added to the seed.
extern const Elementwise dropout;

}  // namespace formulas
}  // namespace kiln::ops
