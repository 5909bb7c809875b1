// The norms as formulas.
#include <kiln/kiln.h>

namespace kiln::ops {

using math::Real;
using Optional = const std::optional<Value>&;

namespace {

// The quotient is rounded correctly, which `rsqrt` is not.
Value standardised(const Value& x, const Scalar& eps) {
  return (x - math::mean(x)) * (1 / sqrt(math::variance(x) + eps));
}
Value over_its_rms(const Value& x, const Scalar& eps) {
  return x * (1 / sqrt(math::mean(x * x) + eps));
}

/// The result has the dtype of `x`, even beside wider weights.
Value affine(const Value& x, Value y, Optional weight, Optional bias) {
  if (weight) y *= *weight;
  return round_to(bias ? y + *bias : y, storage_dtype(x));
}

}  // namespace

namespace formulas {

KILN_FORMULA(layer_norm, Real x, Optional weight, Optional bias, Scalar eps) {
  return affine(x, standardised(x, eps), weight, bias);
}
KILN_DEFAULTS(layer_norm, nullptr, nullptr, 1e-5);
// Taken about a first, rounded mean, all of its other sums share one pass.
KILN_BACKWARD(layer_norm, Value grad, Real x, Optional weight, Optional, Scalar eps) {
  auto weighted = weight ? grad * *weight : grad;
  auto deviation = x - math::mean(x);
  auto error = math::mean(deviation);
  auto scale = 1 / sqrt(math::mean(deviation * deviation) - error * error + eps);
  auto y = (deviation - error) * scale;
  auto slope = (math::mean(weighted * deviation) - math::mean(weighted) * error) * scale;
  return {(weighted - math::mean(weighted) - y * slope) * scale, grad * y, grad};
}

KILN_FORMULA(rms_norm, Real x, Optional weight, Optional bias, Scalar eps) {
  return affine(x, over_its_rms(x, eps), weight, bias);
}
KILN_DEFAULTS(rms_norm, nullptr, nullptr, 1e-6);

// The sum is rounded, as it would be if it were not fused.
KILN_FORMULA_N(2, add_rms_norm, Real x, Real residual, Optional weight, Optional bias, Scalar eps) {
  auto total = round_to(x + residual, storage_dtype(x));
  return {rms_norm(total, weight, bias, eps), total};
}
KILN_DEFAULTS(add_rms_norm, nullptr, nullptr, 1e-6);

}  // namespace formulas

KILN_FORMULA(gemma_rms_norm, Real x, Real weight, Scalar eps) {
  return affine(x, over_its_rms(x, eps), 1 + weight, {});
}
KILN_DEFAULTS(gemma_rms_norm, 1e-6);

KILN_FORMULA(modulated_layer_norm, Real x, Real scale, Real shift, Scalar eps) {
  return affine(x, standardised(x, eps), 1 + scale, shift);
}
KILN_DEFAULTS(modulated_layer_norm, 1e-6);

KILN_FORMULA(l2_normalise, Real x, Scalar eps) {
  auto norm = sqrt(kiln::sum(x * x));
  return x / where(norm < eps, eps, norm);
}
KILN_DEFAULTS(l2_normalise, 1e-12);

}  // namespace kiln::ops
