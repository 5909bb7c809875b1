// Activations that are straight or quadratic between kinks. Which side of a comparison is strict
// decides the gradient at the kink, and where a NaN goes.
#include <kiln/kiln.h>

#include "kernels/ops/checks.h"

namespace kiln::ops {

using math::Real;

KILN_ELEMENTWISE(relu, Value x) { return where(x <= 0, 0, x); }
KILN_BACKWARD_FROM_OUTPUT(relu, Value grad, Value y) { return where(y <= 0, 0, grad); }

KILN_ELEMENTWISE(relu6, Value x) { return where(x <= 0, 0, where(x >= 6, 6, x)); }
KILN_BACKWARD_FROM_OUTPUT(relu6, Value grad, Value y) {
  return where((y <= 0) | (y >= 6), 0, grad);
}

KILN_ELEMENTWISE(leaky_relu, Real x, Scalar negative_slope) {
  return where(x > 0, x, x * negative_slope);
}
KILN_DEFAULTS(leaky_relu, 0.01);
KILN_BACKWARD_FROM_OUTPUT(leaky_relu, Value grad, Value y, Scalar negative_slope) {
  return where(y > 0, grad, grad * negative_slope);
}
KILN_ANNOTATE(
    leaky_relu, check_from_output,
    expect(
        1, is_not_negative,
        "the input's sign can be recovered from the output only if negative_slope is at least 0"));

KILN_ELEMENTWISE(prelu, Value x, Value weight) { return where(x > 0, x, x * weight); }
KILN_ANNOTATE(prelu, per_channel, "weight");
KILN_ANNOTATE(prelu, autocast, Autocast::narrow);

KILN_ELEMENTWISE(squared_relu, Value x) { return where(x <= 0, 0, x * x); }

KILN_ELEMENTWISE(threshold, Value x, Scalar threshold, Scalar value) {
  return where(x <= threshold, value, x);
}
KILN_BACKWARD_FROM_OUTPUT(threshold, Value grad, Value y, Scalar threshold, Scalar value) {
  return where((y <= threshold) | (y == cast(value, storage_dtype(y))), 0, grad);
}
KILN_ANNOTATE(threshold, check_from_output, [](std::span<const Argument> arguments) {
  return arguments[2].number.to_double() > arguments[1].number.to_double()
             ? "the output shows which elements were replaced only if value is at most threshold"
             : "";
});

KILN_ELEMENTWISE(hardtanh, Value x, Scalar min_val, Scalar max_val) {
  return where(x <= min_val, min_val, where(x >= max_val, max_val, x));
}
KILN_DEFAULTS(hardtanh, -1.0, 1.0);
KILN_BACKWARD_FROM_OUTPUT(hardtanh, Value grad, Value y, Scalar min_val, Scalar max_val) {
  // The output holds the bounds as they were rounded.
  const auto as_stored = [&](const Scalar& bound) { return cast(bound, storage_dtype(y)); };
  return where((y <= as_stored(min_val)) | (y >= as_stored(max_val)), 0, grad);
}
KILN_ANNOTATE(hardtanh, check, [](std::span<const Argument> arguments) {
  return arguments[1].number.to_double() > arguments[2].number.to_double()
             ? "min_val is above max_val"
             : "";
});

KILN_ELEMENTWISE(hardsigmoid, Real x) {
  return where(x <= -3, 0, where(x >= 3, 1, (x + 3) * (1.0 / 6)));
}

KILN_ELEMENTWISE(hardswish, Real x) { return x * hardsigmoid(x); }
// The derived one would be two rounded terms that cancel at -1.5.
KILN_BACKWARD(hardswish, Value grad, Real x) {
  return where(x <= -3, 0, where(x >= 3, grad, grad * ((x + 1.5) * (1.0 / 3))));
}

// An integer stays one, but the `abs` of the lowest would wrap.
KILN_ELEMENTWISE(hardshrink, Value x, Scalar lambd) { return where(abs(Real(x)) <= lambd, 0, x); }
KILN_DEFAULTS(hardshrink, 0.5);

KILN_ELEMENTWISE(softshrink, Real x, Scalar lambd) {
  return where(abs(x) <= lambd, 0, x - where(x > 0, lambd, -lambd));
}
KILN_DEFAULTS(softshrink, 0.5);
KILN_ANNOTATE(softshrink, check, expect(1, is_not_negative, "lambd must be at least 0"));

}  // namespace kiln::ops
