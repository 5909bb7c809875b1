// An activation of one tensor times another.
#include <kiln/kiln.h>

#include "kernels/ops/support.h"

namespace kiln::ops {

using math::Real;

KILN_ELEMENTWISE(silu_mul, Real gate, Real up) { return silu(gate) * up; }

KILN_ELEMENTWISE(gelu_mul, Real gate, Real up, Approximate approximate) {
  return gelu(gate, approximate) * up;
}
KILN_DEFAULTS(gelu_mul, Approximate::none);

KILN_ELEMENTWISE(relu_mul, Value gate, Value up) { return relu(gate) * up; }

KILN_ELEMENTWISE(clamped_swiglu, Real gate, Real up, Scalar alpha, Scalar limit) {
  return swish(where(gate > limit, limit, gate), alpha) * (clamp(up, -limit, limit) + 1);
}
KILN_DEFAULTS(clamped_swiglu, 1.702, 7.0);

namespace {

/// The backward of a gated activation that also gives its result again, for kiln.torch.patch. That
/// finds it by name.
Results trace_again(Value grad, Real gate, Real up, bool is_gelu, Approximate approximate) {
  Results results = is_gelu ? gelu_mul.derivative()(grad, gate, up, approximate)
                            : silu_mul.derivative()(grad, gate, up);
  results.push_back(is_gelu ? gelu_mul(gate, up, approximate) : silu_mul(gate, up));
  return results;
}

const FormulaOf<3> gradients_and_result(define_formula(
    "kiln.gated_gradients_and_result",
    "Value grad, Real gate, Real up, bool is_gelu, Approximate approximate", 3, &trace_again));

}  // namespace

const Gated silu_and_mul{silu_mul}, gelu_and_mul{gelu_mul}, relu_and_mul{relu_mul},
    clamped_swiglu_and_mul{clamped_swiglu};

std::array<Tensor, 2> split_gate(const Tensor& x, Split split) {
  if (x.rank() == 0 || x.size(-1) % 2 != 0) {
    throw ArgumentError(
        "x", "a tensor that holds gate and up needs an even last dimension, but the shape is " +
                 x.shape().to_string());
  }
  Expect{"split_gate"}.choice("split", split, Split::interleaved);
  const std::int64_t n = x.size(-1);
  if (split == Split::halves || n == 0) return {x.slice(-1, 0, n / 2), x.slice(-1, n / 2, n)};
  return {x.slice(-1, 0, n, 2), x.slice(-1, 1, n, 2)};
}

}  // namespace kiln::ops
