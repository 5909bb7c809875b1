// What usually follows a matrix product: a bias with an activation, or a scaled cast.
#include <kiln/kiln.h>

namespace kiln::ops {

using math::Real;

KILN_ELEMENTWISE(bias_relu, Value x, Value bias) { return relu(x + bias); }

KILN_ELEMENTWISE(bias_gelu, Real x, Real bias, Approximate approximate) {
  return gelu(x + bias, approximate);
}
KILN_DEFAULTS(bias_gelu, Approximate::none);

KILN_ELEMENTWISE(bias_silu, Real x, Real bias) { return silu(x + bias); }

KILN_ELEMENTWISE(to_fp8, Real x, Real scale, DType dtype) {
  require(dtype.is_fp8(), "dtype must be f8e4m3 or f8e5m2");
  return round_to(x / scale, dtype);
}
KILN_DEFAULTS(to_fp8, f8e4m3);

KILN_ELEMENTWISE(from_fp8, Real x, Real scale, DType dtype) { return round_to(x * scale, dtype); }
KILN_DEFAULTS(from_fp8, bf16);

}  // namespace kiln::ops
