#include <kiln/kiln.h>

namespace kiln::ops {
namespace {

using math::Real;
using Scale = const std::optional<Value>&;

/// As in PyTorch, the square of a scaled gradient must fit in f32.
constexpr double largest_for_adamw = 1e9;

Value scaled(const Value& grad, Scale grad_scale) { return grad_scale ? grad * *grad_scale : grad; }

/// With no decay, an infinite weight stays one.
Value decayed(const Value& grad, const Value& weight, const Scalar& weight_decay) {
  return where(weight_decay == 0, grad, grad + weight_decay * weight);
}

/// `1 - beta^step`, in a form that does not cancel. Each thread computes it, and f64 would be slow.
Value bias_correction(const Value& beta, const Value& step, DType dtype) {
  return -expm1(maximum(cast(step, dtype), 1) * log1p(cast(beta - 1, dtype)));
}

Results stored_as(std::vector<Value> results, std::initializer_list<Value> states) {
  for (auto result = results.begin(); const Value& state : states) {
    *result = round_to(*result, storage_dtype(state));
    ++result;
  }
  return results;
}

std::vector<Value> next_adamw(const Value& weight, const Value& mean, const Value& variance,
                              const Value& grad, const Value& step, const Value& rate,
                              const Value& beta1, const Value& beta2, const Value& eps,
                              const Value& weight_decay, const Value& peak = {}) {
  const Value next_mean = beta1 * mean + (1 - beta1) * grad;
  const Value next_variance = beta2 * variance + (1 - beta2) * grad * grad;
  const Value next_peak = peak.defined() ? maximum(peak, next_variance) : next_variance;
  const Value deviation =
      sqrt(next_peak) * rsqrt(bias_correction(beta2, step, weight.dtype())) + eps;
  const Value change =
      rate / bias_correction(beta1, step, weight.dtype()) * (next_mean / deviation);
  std::vector results{weight * (1 - rate * weight_decay) - change, next_mean, next_variance};
  if (peak.defined()) results.push_back(next_peak);
  return results;
}

}  // namespace

KILN_ELEMENTWISE_N(3, adamw, Real weight, Real mean, Real variance, Real grad, Value step,
                   Value rate, Scalar beta1, Scalar beta2, Scalar eps, Scalar weight_decay,
                   const std::optional<Value>& grad_scale) {
  return stored_as(next_adamw(weight, mean, variance, scaled(grad, grad_scale), step, rate, beta1,
                              beta2, eps, weight_decay),
                   {weight, mean, variance});
}
KILN_DEFAULTS(adamw, 0.9, 0.999, 1e-8, 0.01, nullptr);
KILN_ANNOTATE(adamw, largest_input, largest_for_adamw);

KILN_ELEMENTWISE_N(4, adamw_amsgrad, Real weight, Real mean, Real variance, Real peak, Real grad,
                   Value step, Value rate, Scalar beta1, Scalar beta2, Scalar eps,
                   Scalar weight_decay, const std::optional<Value>& grad_scale) {
  return stored_as(next_adamw(weight, mean, variance, scaled(grad, grad_scale), step, rate, beta1,
                              beta2, eps, weight_decay, peak),
                   {weight, mean, variance, peak});
}
KILN_DEFAULTS(adamw_amsgrad, 0.9, 0.999, 1e-8, 0.01, nullptr);
KILN_ANNOTATE(adamw_amsgrad, largest_input, largest_for_adamw);

KILN_ELEMENTWISE_N(4, adamw_master, Real weight, Real mean, Real variance, Real grad, Value step,
                   Value rate, Scalar beta1, Scalar beta2, Scalar eps, Scalar weight_decay,
                   const std::optional<Value>& grad_scale) {
  const auto [master, next_mean, next_variance] =
      adamw(weight, mean, variance, grad, step, rate, beta1, beta2, eps, weight_decay, grad_scale);
  return {master, next_mean, next_variance, round_to(master, bf16)};
}
KILN_DEFAULTS(adamw_master, 0.9, 0.999, 1e-8, 0.01, nullptr);
KILN_ANNOTATE(adamw_master, largest_input, largest_for_adamw);

KILN_ELEMENTWISE_N(3, adamw_stochastic, Real weight, Real mean, Real variance, Real grad,
                   Value step, Value rate, Index seed, Scalar beta1, Scalar beta2, Scalar eps,
                   Scalar weight_decay, const std::optional<Value>& grad_scale) {
  std::vector<Value> results = next_adamw(weight, mean, variance, scaled(grad, grad_scale), step,
                                          rate, beta1, beta2, eps, weight_decay);
  // An odd factor keeps the keys of different steps apart, also for neighbouring seeds.
  constexpr std::int64_t spread = 0x1e3779b97f4a7c15;
  for (int i = 0; const Value& state : {weight, mean, variance}) {
    const Value key = seed + (3 * cast(step, i64) + i) * spread;
    results[i] = round_stochastic(results[i], storage_dtype(state), key);
    ++i;
  }
  return results;
}
KILN_DEFAULTS(adamw_stochastic, 0.9, 0.999, 1e-8, 0.01, nullptr);
KILN_ANNOTATE(adamw_stochastic, largest_input, largest_for_adamw);

KILN_ELEMENTWISE(sgd, Real weight, Real grad, Value rate, Scalar weight_decay,
                 const std::optional<Value>& grad_scale) {
  return stored_as({weight - rate * decayed(scaled(grad, grad_scale), weight, weight_decay)},
                   {weight});
}
KILN_DEFAULTS(sgd, 0.0, nullptr);

KILN_ELEMENTWISE_N(2, sgd_momentum, Real weight, Real velocity, Real grad, Value rate,
                   Scalar momentum, Scalar weight_decay, bool nesterov, Scalar dampening,
                   const std::optional<Value>& grad_scale) {
  const Value force = decayed(scaled(grad, grad_scale), weight, weight_decay);
  const Value next = momentum * velocity + (1 - dampening) * force;
  return stored_as({weight - rate * (nesterov ? force + momentum * next : next), next},
                   {weight, velocity});
}
KILN_DEFAULTS(sgd_momentum, 0.9, 0.0, false, 0.0, nullptr);

KILN_ELEMENTWISE_N(2, lion, Real weight, Real mean, Real grad, Value rate, Scalar beta1,
                   Scalar beta2, Scalar weight_decay, const std::optional<Value>& grad_scale) {
  const Value force = scaled(grad, grad_scale);
  const Value direction = sign(beta1 * mean + (1 - beta1) * force);
  return stored_as(
      {weight * (1 - rate * weight_decay) - rate * direction, beta2 * mean + (1 - beta2) * force},
      {weight, mean});
}
KILN_DEFAULTS(lion, 0.9, 0.99, 0.0, nullptr);

KILN_ELEMENTWISE(moving_average, Real average, Real weight, Value decay) {
  return stored_as({lerp(average, weight, 1 - decay)}, {average});
}

}  // namespace kiln::ops
