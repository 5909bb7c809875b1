// Optimisers, with the arithmetic of torch.optim. docs/lists.md is the manual.
//
// Each is a formula that gives the next values of its first tensors, so a step in place is
//
//     ops::adamw.into(weights, means, variances)(weights, means, variances, grads, step, 1e-3);
//
// `step`, `rate`, `decay` and `grad_scale` are numbers or tensors of one element. A captured graph
// reads a tensor again at each replay. `step` counts from 1, and a lower one is taken as 1.
// `grad_scale` multiplies the gradients.
#pragma once

#include <kiln/formula.h>

namespace kiln::ops {

/// (weight, mean, variance, grad, step, rate, beta1 = 0.9, beta2 = 0.999, eps = 1e-8,
/// weight_decay = 0.01, grad_scale = absent)
extern const FormulaOf<3> adamw;
/// The same with `peak` after `variance`. That is the highest variance so far, which it divides by.
extern const FormulaOf<4> adamw_amsgrad;
/// `adamw` for an f32 master copy as `weight`. A fourth result is that rounded to bf16.
extern const FormulaOf<4> adamw_master;
/// `adamw` with a `seed` after `rate`. Each result that is narrower than f32 is rounded
/// stochastically, with other bits at each step.
extern const FormulaOf<3> adamw_stochastic;
/// (weight, grad, rate, weight_decay = 0, grad_scale = absent)
extern const Elementwise sgd;
/// (weight, velocity, grad, rate, momentum = 0.9, weight_decay = 0, nesterov = false,
/// dampening = 0, grad_scale = absent)
extern const FormulaOf<2> sgd_momentum;
/// (weight, mean, grad, rate, beta1 = 0.9, beta2 = 0.99, weight_decay = 0, grad_scale = absent)
extern const FormulaOf<2> lion;
/// (average, weight, decay): `decay * average + (1 - decay) * weight`.
extern const Elementwise moving_average;
/// (norm, max_norm): what gradients of that norm are multiplied by to clip them. Pass it as
/// `grad_scale` to clip without writing the gradients.
extern const Elementwise clipping_scale;

/// The Euclidean norm of all elements together, as an f32, or an f64 for those, with no dimensions.
Tensor global_norm(const TensorList& tensors);
/// Scales the tensors in place so that their norm is at most `max_norm`, and gives the norm that
/// they had. The host does not wait for it.
Tensor clip_by_global_norm(const TensorList& tensors, double max_norm);

}  // namespace kiln::ops
