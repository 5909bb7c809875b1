/// @file
/// Optimisers with the arithmetic of `torch.optim`, and gradient clipping.
///
/// Each optimiser is a formula that returns the next values of its first tensors. This is a step in
/// place:
///
///     ops::adamw.into(weights, means, variances)(weights, means, variances, grads, step, 1e-3);
///
/// `step`, `rate`, `decay` and `grad_scale` are numbers or tensors of one element. A captured graph
/// reads such a tensor again at each replay. `step` counts from 1, and a lower one is taken as 1.
/// `grad_scale` multiplies the gradients. docs/lists.md is the manual.
#pragma once

#include <kiln/formula.h>

#pragma GCC visibility push(default)
namespace kiln::ops {

/// Takes a step of AdamW, and returns the next weight, mean and variance.
///
///     adamw(weight, mean, variance, grad, step, rate, beta1 = 0.9, beta2 = 0.999, eps = 1e-8,
///           weight_decay = 0.01, grad_scale = nullptr)
extern const FormulaOf<3> adamw;
/// Acts as `adamw` with AMSGrad. It also takes and returns `peak`, after `variance`. That is the
/// highest variance so far, which the update uses in place of the variance.
extern const FormulaOf<4> adamw_amsgrad;
/// Acts as `adamw` on an f32 master copy of the weight. Its fourth result is the new weight rounded
/// to bf16.
extern const FormulaOf<4> adamw_master;
/// Acts as `adamw`, but takes a `seed` after `rate`. Each result that is narrower than f32 is
/// rounded stochastically, with new random bits at each step.
extern const FormulaOf<3> adamw_stochastic;
/// Takes a step of stochastic gradient descent, and returns the next weight.
///
///     sgd(weight, grad, rate, weight_decay = 0, grad_scale = nullptr)
extern const Elementwise sgd;
/// Takes a step of SGD with momentum, and returns the next weight and velocity.
///
///     sgd_momentum(weight, velocity, grad, rate, momentum = 0.9, weight_decay = 0,
///                  nesterov = false, dampening = 0, grad_scale = nullptr)
extern const FormulaOf<2> sgd_momentum;
/// Takes a step of Lion, and returns the next weight and mean.
///
///     lion(weight, mean, grad, rate, beta1 = 0.9, beta2 = 0.99, weight_decay = 0,
///          grad_scale = nullptr)
extern const FormulaOf<2> lion;
/// `moving_average(average, weight, decay)` is `decay * average + (1 - decay) * weight`.
extern const Elementwise moving_average;
/// `clipping_scale(norm, max_norm)` is the factor that clips gradients of that norm. Pass it as
/// `grad_scale` to clip without writing the gradients.
extern const Elementwise clipping_scale;

/// Returns the Euclidean norm of all elements together, as a tensor with no dimensions. It is f64
/// for f64 tensors, and otherwise f32.
Tensor global_norm(const TensorList& tensors);
/// Scales the tensors in place so that their global norm is at most `max_norm`. It returns the norm
/// that they had, and the host does not wait for it.
Tensor clip_by_global_norm(const TensorList& tensors, double max_norm);

}  // namespace kiln::ops
#pragma GCC visibility pop
