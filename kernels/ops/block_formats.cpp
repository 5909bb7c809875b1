// The formats in which a few neighbours share a scale: the Open Compute Project's MXFP8 and MXFP4,
// and NVIDIA's NVFP4. The quantisers pass no gradient, which would underflow in their own dtypes.
#include <kiln/kiln.h>

#include <cmath>

#include "dsl/ops/float_fields.h"

namespace kiln::ops {
namespace {

using math::Real;

constexpr int mx_group = 32;
constexpr int nvfp4_group = 16;
constexpr double largest_e2m1 = 6;
constexpr double largest_e4m3 = 448;

/// There is no NaN in 4 bits, so the elements of a group whose scale cannot divide are zeros.
Value pack_where(const Value& is_usable, const Value& x) {
  return where(is_usable, pack(x, f4e2m1x2), 0);
}

}  // namespace

KILN_FORMULA_N(2, quantise_mx, Real x, DType dtype) {
  x = detach(x);
  require(dtype.is_fp8() || dtype == f4e2m1x2, "dtype must be f8e4m3, f8e5m2 or f4e2m1x2");
  const FastMath exact(false);
  // The scale takes the largest magnitude to the highest binade of the dtype.
  const double highest = dtype == f8e4m3 ? 0x1p8 : dtype == f8e5m2 ? 0x1p15 : 0x1p2;
  const Value binade = FloatFields(x.dtype()).binade(kiln::max(abs(x), Groups{mx_group}));
  const Value scale = cast(binade * (1 / highest), f8e8m0);
  const Value inverse = 1 / cast(scale, x.dtype());
  return {dtype.is_fp8() ? round_to(x * inverse, dtype) : pack_where(!isnan(inverse), x * inverse),
          scale};
}
KILN_DEFAULTS(quantise_mx, f8e4m3);
KILN_ANNOTATE(quantise_mx, finite_differences, false);

KILN_FORMULA_N(2, quantise_nvfp4, Real x, const std::optional<Value>& global_scale) {
  x = detach(x);
  const FastMath exact(false);
  const Value largest = kiln::max(abs(x), Groups{nvfp4_group});
  // As in NVIDIA's recipe, both scales are applied through their rounded reciprocals.
  const Value wanted =
      global_scale ? largest / largest_e2m1 * (1 / detach(*global_scale)) : largest / largest_e2m1;
  // A cast would make the largest scale of an infinity.
  const Value scale = round_to(where(isinf(largest), NAN, wanted), f8e4m3);
  const Value inverse = 1 / (global_scale ? scale * *global_scale : scale);
  return {pack_where(isfinite(inverse), x * inverse), scale};
}
KILN_DEFAULTS(quantise_nvfp4, nullptr);
KILN_ANNOTATE(quantise_nvfp4, finite_differences, false);

KILN_FORMULA(nvfp4_scale, Real x) {
  const FastMath exact(false);
  // Zeros get the least normal scale, and so stay zeros.
  return round_to(maximum(kiln::max(abs(detach(x))) / (largest_e2m1 * largest_e4m3), 0x1p-126),
                  f32);
}
KILN_ANNOTATE(nvfp4_scale, finite_differences, false);

namespace {

Value scale_back(const Value& x, const Value& scale, int group, DType dtype) {
  require(dtype.is_float(), "dtype must be a float");
  require(group >= 0, "group must be positive, or 0 for whole rows");
  // Asking for the group lets `scale` have an entry for each.
  if (group != 0) position(x, Groups{group});
  const DType computed = dtype == f64 || x.dtype() == f64 ? f64 : f32;
  return cast(x.dtype().is_packed() ? unpack(x) : x, computed) * cast(scale, computed);
}

}  // namespace

KILN_FORMULA(dequantise, Value x, Value scale, int group, DType dtype) {
  return round_to(scale_back(x, scale, group, dtype), dtype);
}
KILN_DEFAULTS(dequantise, 0, bf16);

KILN_FORMULA(dequantise_mx, Value x, Value scale, DType dtype) {
  return dequantise(x, scale, mx_group, dtype);
}
KILN_DEFAULTS(dequantise_mx, bf16);

KILN_FORMULA(dequantise_nvfp4, Value x, Value scale, const std::optional<Value>& global_scale,
             DType dtype) {
  const Value product = scale_back(x, scale, nvfp4_group, dtype);
  return round_to(global_scale ? product * *global_scale : product, dtype);
}
KILN_DEFAULTS(dequantise_nvfp4, nullptr, bf16);

}  // namespace kiln::ops
