// These chains were written by a model after the tuning, with no sight of the schedules.
#include <kiln/kiln.h>

using namespace kiln;

KILN_FORMULA(bias_residual_norm, Value x, Value bias, Value residual, Value weight, Value shift) {
  auto y = x + bias + residual;
  return (y - mean(y)) * rsqrt(variance(y) + 1e-12) * weight + shift;
}

KILN_FORMULA(timestep_group_norm, Value x, Value timestep, Value weight, Value bias) {
  auto y = x + timestep;
  return ops::silu((y - mean(y)) * rsqrt(variance(y) + 1e-5) * weight + bias);
}

KILN_FORMULA_N(2, log_prob_and_entropy, Value x, Value token) {
  auto logits = x / 0.7;
  auto log_p = logits - logsumexp(logits);
  auto chosen = sum(where(position(x) == token, log_p, 0));
  return {round_to(chosen, f32), round_to(-sum(exp(log_p) * log_p), f32)};
}

KILN_FORMULA(combine_experts, Value experts, Value router, Value residual) {
  auto gate = exp(router - logsumexp(router));
  return residual + sum(gate * experts);
}

KILN_FORMULA(masked_mean_pool, Value x, Value mask) {
  return sum(x * mask) / maximum(sum(mask), 1);
}

KILN_FORMULA_N(2, attentive_statistics, Value x, Value scores) {
  auto e = exp(scores - max(scores));
  auto attention = e / sum(e);
  auto centre = sum(attention * x);
  auto deviation = x - centre;
  return {centre, sqrt(maximum(sum(attention * deviation * deviation), 1e-12))};
}
