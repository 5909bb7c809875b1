/// @file
/// The operators that work along rows: reductions, softmax, norms, losses and quantisation.
///
/// They give PyTorch's results, take any strides and any row length, and compute in f32, or in f64
/// for f64. A result has the dtype of `x`. The results of `rms_norm`, `add_rms_norm`, `group_norm`,
/// `dropout` and `rotary_embedding` have the layout of `x`, and the others are contiguous.
///
/// A backward takes the result's gradient and then the forward's arguments.
///
///     Tensor y = ops::softmax(x);
///     Tensor grad_x = ops::softmax_backward(grad, x);
///
/// The operators that are `FormulaOf` objects take `.over` and `.backward`, and can be called in
/// your own formulas.
#pragma once

#include <kiln/formula.h>
#include <kiln/tensor.h>

#include <array>
#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)
namespace kiln::ops {

/// Where the two values of a pair lie in the last dimension of one tensor.
enum class Split : std::uint8_t {
  halves,       ///< One is in the first half, and the other is in the second.
  interleaved,  ///< One is in an even column, and the other is in the next.
};

///@{
/// Sums along `axis`, which `keep_axis` keeps with the size 1. Integers give an i64. The backward
/// returns the gradient of `x`.
Tensor sum(const Tensor& x, int axis, bool keep_axis = false);
Tensor sum_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis = false);
///@}
///@{
/// Returns the largest values along `axis` without their indices, as `torch.amax` does. In the
/// backward, ties share the gradient.
Tensor max(const Tensor& x, int axis, bool keep_axis = false);
Tensor max_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis = false);
///@}

///@{
/// Returns the mean along `axis`. The backward returns the gradient of `x`.
Tensor mean(const Tensor& x, int axis, bool keep_axis = false);
Tensor mean_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis = false);
///@}
///@{
/// Returns the variance along `axis`. As `torch.var` does, it divides by the number of elements
/// minus `correction`. The backward returns the gradient of `x`.
Tensor variance(const Tensor& x, int axis, bool keep_axis = false, double correction = 1);
Tensor variance_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis = false,
                         double correction = 1);
///@}
///@{
/// Returns `log(sum(exp(x)))` along `axis`, without overflow. The backward returns the gradient of
/// `x`.
Tensor logsumexp(const Tensor& x, int axis, bool keep_axis = false);
Tensor logsumexp_backward(const Tensor& grad, const Tensor& x, int axis, bool keep_axis = false);
///@}

///@{
/// Returns `exp(x) / sum(exp(x))` along `axis`, without overflow. The backward returns the gradient
/// of `x`.
Tensor softmax(const Tensor& x, int axis = -1);
Tensor softmax_backward(const Tensor& grad, const Tensor& x, int axis = -1);
///@}
///@{
/// Returns `x - logsumexp(x)` along `axis`. The backward returns the gradient of `x`.
Tensor log_softmax(const Tensor& x, int axis = -1);
Tensor log_softmax_backward(const Tensor& grad, const Tensor& x, int axis = -1);
///@}

/// The options of `rms_norm`, `layer_norm` and `group_norm`.
///
///     Tensor y = ops::layer_norm(x, {.weight = weight, .bias = bias});
struct Norm {
  ///@{
  /// The scale and the shift. They have the normalised dimensions of `x`, or for `group_norm` one
  /// entry for each channel.
  std::optional<Tensor> weight = std::nullopt;
  std::optional<Tensor> bias = std::nullopt;
  ///@}
  /// What is added under the square root. The default is 1e-5, but for `rms_norm` it is the machine
  /// epsilon of the dtype that it computes in.
  std::optional<double> eps = std::nullopt;
  /// How many of the last dimensions are normalised together.
  int dims = 1;
};

/// The result of a norm's backward.
struct NormGradients {
  Tensor x;                      ///< The gradient of the input.
  std::optional<Tensor> weight;  ///< The gradient of the weight, if there is one.
  std::optional<Tensor> bias;    ///< The gradient of the bias, if there is one.
};

///@{
/// Normalises the last dimensions to a mean of 0 and a variance of 1, and then applies the weight
/// and the bias. The backward returns the gradients of all three.
Tensor layer_norm(const Tensor& x, const Norm& norm = {});
NormGradients layer_norm_backward(const Tensor& grad, const Tensor& x, const Norm& norm = {});
///@}
///@{
/// Divides by the root mean square of the last dimensions, and then applies the weight and the
/// bias. The backward returns the gradients of all three.
Tensor rms_norm(const Tensor& x, const Norm& norm = {});
NormGradients rms_norm_backward(const Tensor& grad, const Tensor& x, const Norm& norm = {});
///@}
/// Returns `rms_norm(x + residual)` and that sum, from one launch.
std::array<Tensor, 2> add_rms_norm(const Tensor& x, const Tensor& residual, const Norm& norm = {});
/// Returns the gradients of `add_rms_norm` from those of both results. The gradient of `x` is also
/// that of `residual`.
NormGradients add_rms_norm_backward(const Tensor& grad, const Tensor& grad_sum, const Tensor& x,
                                    const Tensor& residual, const Norm& norm = {});
///@{
/// Splits the channels, which are dimension 1, into `num_groups` groups, and normalises each group
/// of each sample. The backward returns the gradients of `x`, the weight and the bias.
Tensor group_norm(const Tensor& x, std::int64_t num_groups, const Norm& norm = {});
NormGradients group_norm_backward(const Tensor& grad, const Tensor& x, std::int64_t num_groups,
                                  const Norm& norm = {});
///@}

/// How a loss combines the losses of its rows, as in PyTorch.
enum class Reduction : std::uint8_t {
  none,  ///< It returns the loss of each row.
  mean,  ///< It returns their mean.
  sum    ///< It returns their sum.
};

///@{
/// Returns the cross-entropy loss of the logits `x`, whose classes lie along dimension 1, or along
/// its only dimension. `target` has the other dimensions of `x`. Each target is a class or
/// `ignore_index`, and any other value fails a `device_assert`. The backward returns the gradient
/// of `x`.
Tensor cross_entropy(const Tensor& x, const Tensor& target, std::int64_t ignore_index = -100,
                     Reduction reduction = Reduction::mean);
Tensor cross_entropy_backward(const Tensor& grad, const Tensor& x, const Tensor& target,
                              std::int64_t ignore_index = -100,
                              Reduction reduction = Reduction::mean);
///@}

/// All options of `cross_entropy`.
struct CrossEntropyOptions {
  /// The target that marks a row as adding nothing to the loss.
  std::int64_t ignore_index = -100;
  /// How the losses of the rows are combined.
  Reduction reduction = Reduction::mean;
  /// A weight for each class.
  std::optional<Tensor> weight = std::nullopt;
  /// The share of a uniform distribution that is mixed into the target.
  double label_smoothing = 0;
  /// Each row adds this factor times the square of its logsumexp. Class weights do not apply to
  /// that term.
  double z_loss = 0;
  /// If this is set, the logits are `softcap * tanh(x / softcap)`.
  std::optional<double> softcap = std::nullopt;
  /// The dtype of the result. The default is that of `x`.
  std::optional<DType> dtype = std::nullopt;
};

///@{
/// Returns the cross-entropy loss with these options. Here `target` may also hold a probability for
/// each element of `x`. The backward returns the gradient of `x`.
Tensor cross_entropy(const Tensor& x, const Tensor& target, const CrossEntropyOptions& options);
Tensor cross_entropy_backward(const Tensor& grad, const Tensor& x, const Tensor& target,
                              const CrossEntropyOptions& options);
///@}

/// Zeroes each element with the probability `p`, and scales the rest by `1 / (1 - p)`. The choice
/// depends only on the seed and the element's row-major index. The same call on the gradient is
/// therefore the backward, and no mask is kept.
Tensor dropout(const Tensor& x, double p, std::int64_t seed);
/// Applies dropout with a seed that is one i64 on the device, so that it can change between a
/// graph's replays.
Tensor dropout(const Tensor& x, double p, const Tensor& seed);

/// Applies a rotary position embedding. Each pair (a, b) in the last dimension becomes (a cos - b
/// sin, a sin + b cos). `cos` and `sin` broadcast to one value for each pair.
Tensor rotary_embedding(const Tensor& x, const Tensor& cos, const Tensor& sin,
                        Split split = Split::halves);
/// Returns the gradient of the `x` of `rotary_embedding`, which needs no `x` itself.
Tensor rotary_embedding_backward(const Tensor& grad, const Tensor& cos, const Tensor& sin,
                                 Split split = Split::halves);

/// `gemma_rms_norm(x, weight, eps = 1e-6)` is `rms_norm(x) * (1 + weight)`.
extern const FormulaOf<1> gemma_rms_norm;
/// `l2_normalise(x, eps = 1e-12)` divides each row by its Euclidean norm, or by `eps` if that is
/// larger.
extern const FormulaOf<1> l2_normalise;
/// `modulated_layer_norm(x, scale, shift, eps = 1e-6)` is `layer_norm(x) * (1 + scale) + shift`.
extern const FormulaOf<1> modulated_layer_norm;
/// `masked_softmax(x, mask = nullptr, scale = 1)` is `softmax(x * scale + mask)`. A boolean mask
/// keeps the elements where it is true.
extern const FormulaOf<1> masked_softmax;
/// `kl_divergence(x, target, log_target = false)` is each row's Kullback–Leibler divergence
/// KL(target ‖ exp(x)). `x` holds log-probabilities.
extern const FormulaOf<1> kl_divergence;
/// `js_divergence(x, target, beta = 0.5)` is each row's Jensen–Shannon divergence. Both tensors
/// hold log-probabilities, and `beta` is the share of `target` in their mixture.
extern const FormulaOf<1> js_divergence;

/// `quantise(x, group = 0, dtype = f8e4m3)` returns `x / scale` as fp8 or i8, and the f32 scales. A
/// scale maps the largest magnitude to the largest value of `dtype`. There is one for each row, or
/// for each `group` elements.
extern const FormulaOf<2> quantise;
/// Quantises `rms_norm(x + residual)`. It returns the two results of `quantise`, and then the sum.
///
///     add_rms_norm_quantise(x, residual, weight = nullptr, eps = 1e-6, group = 0, dtype = f8e4m3)
extern const FormulaOf<3> add_rms_norm_quantise;
/// `silu_mul_quantise(gate, up, group = 0, dtype = f8e4m3)` returns the two results of `quantise`
/// for `silu(gate) * up`.
extern const FormulaOf<2> silu_mul_quantise;
/// Acts as `silu_mul_quantise`, but takes `gate` and `up` from one tensor.
std::array<Tensor, 2> silu_and_mul_quantise(const Tensor& x, Split split = Split::halves,
                                            int group = 0, DType dtype = f8e4m3);

/// `quantise_mx(x, dtype = f8e4m3)` returns MXFP8 elements, and an f8e8m0 scale for each 32 of
/// them. With `f4e2m1x2` it returns MXFP4.
extern const FormulaOf<2> quantise_mx;
/// `quantise_nvfp4(x, global_scale = nullptr)` returns f4e2m1x2 elements, and an f8e4m3 scale for
/// each 16 of them.
extern const FormulaOf<2> quantise_nvfp4;
/// `nvfp4_scale(x)` is the `global_scale` that lets each row use the whole range of NVFP4. With
/// `.over()` there is one for the whole tensor.
extern const FormulaOf<1> nvfp4_scale;
/// `dequantise(x, scale, group = 0, dtype = bf16)` undoes `quantise`. It also takes packed
/// integers.
extern const FormulaOf<1> dequantise;
/// `dequantise_mx(x, scale, dtype = bf16)` undoes `quantise_mx`.
extern const FormulaOf<1> dequantise_mx;
/// `dequantise_nvfp4(x, scale, global_scale = nullptr, dtype = bf16)` undoes `quantise_nvfp4`.
extern const FormulaOf<1> dequantise_nvfp4;

/// Returns the rows of `weight` that `ids` select. The result has the dimensions of `ids` and then
/// those of a row. An id that is out of range fails a `device_assert`.
Tensor embedding(const Tensor& weight, const Tensor& ids);
/// Concatenates the tensors along `dim`, in the dtype that they promote to.
Tensor concat(const std::vector<Tensor>& tensors, int dim = 0);

/// The formulas behind the functions of the same names in `kiln::ops`. Call them in your own
/// formulas, or over several dimensions:
///
///     Tensor totals = ops::formulas::sum.over(0, 2)(x);
namespace formulas {

///@{
/// Takes `x`, and reduces each of its rows to one value.
extern const FormulaOf<1> sum;
extern const FormulaOf<1> max;
extern const FormulaOf<1> mean;
extern const FormulaOf<1> logsumexp;
///@}
/// `variance(x, correction = 1)` is the variance of each row.
extern const FormulaOf<1> variance;
///@{
/// Takes `x`, and returns the softmax of each row, or its logarithm.
extern const FormulaOf<1> softmax;
extern const FormulaOf<1> log_softmax;
///@}
/// `layer_norm(x, weight = nullptr, bias = nullptr, eps = 1e-5)` standardises each row.
extern const FormulaOf<1> layer_norm;
/// `rms_norm(x, weight = nullptr, bias = nullptr, eps = 1e-6)` divides each row by its root mean
/// square.
extern const FormulaOf<1> rms_norm;
/// `add_rms_norm(x, residual, weight = nullptr, bias = nullptr, eps = 1e-6)` returns the `rms_norm`
/// of `x + residual`, and that sum.
extern const FormulaOf<2> add_rms_norm;
/// `cross_entropy(x, target, divisor = nullptr, ignore_index = -100)` is each row's loss, divided
/// by `divisor`.
extern const FormulaOf<1> cross_entropy;
/// `dropout(x, p, seed, seed_offset = nullptr)` zeroes elements at random, and scales the rest.
/// `seed_offset` is a tensor of one integer, which is added to the seed.
extern const Elementwise dropout;

}  // namespace formulas
}  // namespace kiln::ops
#pragma GCC visibility pop
