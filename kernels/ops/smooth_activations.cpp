// Activations made of exponentials. Each is written so that no step overflows or cancels where the
// result does not.
#include <kiln/kiln.h>

#include <numbers>

#include "kernels/ops/checks.h"

namespace kiln::ops {

using math::Real;
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

constexpr double selu_alpha = 1.6732632423543772848;
constexpr double selu_scale = 1.0507009873554804934;

/// 1 / s, divided once in the dtype of `like`: some GPUs are very slow on doubles.
Value reciprocal(const Scalar& s, const Value& like) {
  return 1 / cast(s, like.dtype() == f64 ? f64 : f32);
}

}  // namespace

KILN_ELEMENTWISE(exp, Real x) { return kiln::exp(x); }
KILN_BACKWARD_FROM_OUTPUT(exp, Value grad, Value y) { return grad * y; }
KILN_ANNOTATE(exp, autocast, Autocast::widen_on_gpu);

KILN_ELEMENTWISE(sigmoid, Real x) { return kiln::sigmoid(x); }
KILN_BACKWARD_FROM_OUTPUT(sigmoid, Value grad, Value y) { return grad * (y * (1 - y)); }

KILN_ELEMENTWISE(logsigmoid, Real x) { return minimum(x, 0) - log1p(exp(-abs(x))); }
KILN_BACKWARD(logsigmoid, Value grad, Real x) { return grad * sigmoid(-x); }

KILN_ELEMENTWISE(tanh, Real x) { return kiln::tanh(x); }
KILN_BACKWARD_FROM_OUTPUT(tanh, Value grad, Value y) { return grad * ((1 - y) * (1 + y)); }

KILN_ELEMENTWISE(tanhshrink, Real x) { return x - tanh(x); }
KILN_BACKWARD(tanhshrink, Value grad, Real x) { return grad * (tanh(x) * tanh(x)); }

KILN_ELEMENTWISE(softsign, Real x) { return x / (1 + abs(x)); }
KILN_BACKWARD(softsign, Value grad, Real x) {
  auto root = 1.0 / (1 + abs(x));
  return grad * root * root;
}

KILN_ELEMENTWISE(softplus, Real x, Scalar beta, Scalar threshold) {
  return where(x * beta > threshold, x, log1p(exp(x * beta)) * reciprocal(beta, x));
}
KILN_DEFAULTS(softplus, 1.0, 20.0);
KILN_ANNOTATE(softplus, autocast, Autocast::widen_on_gpu);
KILN_BACKWARD(softplus, Value grad, Real x, Scalar beta, Scalar threshold) {
  return where(x * beta > threshold, grad, grad * sigmoid(x * beta));
}

KILN_ELEMENTWISE(elu, Real x, Scalar alpha) { return where(x <= 0, alpha * expm1(x), x); }
KILN_DEFAULTS(elu, 1.0);
KILN_BACKWARD_FROM_OUTPUT(elu, Value grad, Value y, Scalar alpha) {
  return where(y <= 0, grad * (y + alpha), grad);
}
KILN_ANNOTATE(
    elu, check_from_output,
    expect(1, is_not_negative,
           "the input's sign can be recovered from the output only if alpha is at least 0"));

KILN_ELEMENTWISE(selu, Real x) {
  return where(x <= 0, selu_scale * selu_alpha * expm1(x), selu_scale * x);
}
KILN_BACKWARD_FROM_OUTPUT(selu, Value grad, Value y) {
  return grad * where(y <= 0, y + selu_scale * selu_alpha, selu_scale);
}

KILN_ELEMENTWISE(celu, Real x, Scalar alpha) {
  return where(x <= 0, alpha * expm1(x * reciprocal(alpha, x)), x);
}
KILN_DEFAULTS(celu, 1.0);
KILN_BACKWARD_FROM_OUTPUT(celu, Value grad, Value y, Scalar alpha) {
  return where(y <= 0, grad * (y * reciprocal(alpha, y) + 1), grad);
}
KILN_ANNOTATE(celu, check,
              expect(1, [](double alpha) { return alpha != 0; }, "alpha must not be 0"));

KILN_ELEMENTWISE(silu, Real x) { return x * sigmoid(x); }

KILN_ELEMENTWISE(swish, Real x, Scalar beta) { return x * sigmoid(beta * x); }
KILN_DEFAULTS(swish, 1.0);

KILN_ELEMENTWISE(quick_gelu, Real x) { return swish(x, 1.702); }

// tanh(log(1 + e)) is n / (n + 2), with n = e (e + 2).
KILN_ELEMENTWISE(mish, Real x) {
  auto e = exp(x);
  auto n = e * (e + 2);
  return where(x > 20, x, x * (n / (n + 2)));
}
// The quotient rule would cancel as n grows.
KILN_BACKWARD(mish, Value grad, Real x) {
  auto e = exp(x);
  auto n = e * (e + 2);
  auto inverse = 1 / (n + 2);
  return where(x > 20, grad, grad * ((n + x * (4 * (n - e) * inverse)) * inverse));
}

// (1 + tanh(u)) / 2 is sigmoid(2u). That is 0 or 1 long before the square reaches its bound.
KILN_ELEMENTWISE(gelu_tanh, Real x) {
  constexpr double factor = 2 * sqrt2 * inv_sqrtpi;
  auto square = x * x;
  return x * sigmoid(x * (factor + factor * 0.044715 * where(square > 1e4, 1e4, square)));
}

KILN_ELEMENTWISE(gelu, Real x, Approximate approximate) {
  require(approximate == Approximate::none || approximate == Approximate::tanh,
          "approximate must be Approximate::none (0) or Approximate::tanh (1)");
  return approximate == Approximate::tanh ? gelu_tanh(x) : x * (0.5 * erfc(x * (-1 / sqrt2)));
}
KILN_DEFAULTS(gelu, Approximate::none);

}  // namespace kiln::ops
