// The chains that the schedules were tuned on.
#include <kiln/kiln.h>

using namespace kiln;

KILN_FORMULA_N(3, add_norm_to_fp8, Value x, Value residual, Value weight) {
  auto total = round_to(x + residual, bf16);
  auto y = total * rsqrt(mean(total * total) + 1e-6) * weight;
  auto scale = max(abs(y)) / 448;
  return {round_to(y / scale, f8e4m3), round_to(scale, f32), total};
}

KILN_FORMULA_N(2, gated_to_fp8, Value gate, Value up) {
  auto y = ops::silu(gate) * up;
  auto scale = max(abs(y), Groups{128}) / 448;
  return {round_to(y / scale, f8e4m3), round_to(scale, f32)};
}

KILN_FORMULA(attention_softmax, Value x, Value mask) {
  auto logits = x * 0.125 + mask;
  auto e = exp(logits - max(logits));
  return e / sum(e);
}

KILN_FORMULA(adaptive_norm, Value x, Value scale, Value shift) {
  return (x - mean(x)) * rsqrt(variance(x) + 1e-6) * (1 + scale) + shift;
}

KILN_FORMULA(post_norm, Value x, Value residual, Value weight) {
  return residual + x * rsqrt(mean(x * x) + 1e-6) * (1 + weight);
}

KILN_FORMULA(head_norm, Value x, Value weight) { return x * rsqrt(mean(x * x) + 1e-6) * weight; }

KILN_FORMULA(gated_norm, Value x, Value gate, Value weight) {
  auto y = x * ops::silu(gate);
  return y * rsqrt(mean(y * y) + 1e-5) * weight;
}

KILN_FORMULA(norm_then_gelu, Value x, Value weight, Value bias) {
  return ops::gelu_tanh((x - mean(x)) * rsqrt(variance(x) + 1e-5) * weight + bias);
}

KILN_FORMULA(cosine, Value a, Value b) { return sum(a * b) * rsqrt(sum(a * a) * sum(b * b)); }

KILN_FORMULA(z_loss, Value x, Value target) {
  auto z = logsumexp(x);
  return round_to(z - sum(where(position(x) == target, x, 0)) + 1e-4 * z * z, f32);
}

KILN_FORMULA(distillation, Value student, Value teacher) {
  auto log_p = teacher - logsumexp(teacher);
  return round_to(sum(exp(log_p) * (log_p - (student - logsumexp(student)))), f32);
}

KILN_FORMULA(channel_norm, Value x, Value weight, Value bias) {
  return (x - mean(x)) * rsqrt(variance(x) + 1e-6) * weight + bias;
}
