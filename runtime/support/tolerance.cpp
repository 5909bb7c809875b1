#include <kiln/number.h>
#include <kiln/tolerance.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "dsl/float_format.h"

namespace kiln::testing {

Tolerance Tolerance::of(DType dtype) {
  if (!dtype.is_float()) return {0, 0};
  return {dtype.size() <= 2 ? 1.0 : 16.0, dtype == f64 ? 1e-14 : 1e-6};
}

bool Tolerance::allows(double got, double want, DType dtype) const {
  return ulp_error(got, want, dtype) <= ulps || std::abs(got - want) <= absolute;
}

double largest_finite(DType dtype) {
  if (dtype == f64) return std::numeric_limits<double>::max();
  if (dtype == f32) return std::numeric_limits<float>::max();
  return Number::decode(
             dtype.is_float() ? format_of(dtype).largest : Number(HUGE_VAL).encode(dtype), dtype)
      .to_double();
}

double ulp_error(double got, double want, DType dtype) {
  if (std::isnan(got) || std::isnan(want))
    return std::isnan(got) == std::isnan(want) ? 0 : HUGE_VAL;
  if (got == want) return 0;
  if (!dtype.is_float()) return std::abs(got - want);

  const double largest = largest_finite(dtype);
  const int mantissa_bits = dtype == f64 ? 52 : dtype == f32 ? 23 : format_of(dtype).mantissa_bits;
  const int min_exponent = dtype == f64 ? -1022 : dtype == f32 ? -126 : 1 - format_of(dtype).bias();
  // fp8 saturates. Elsewhere infinity stands for the first power of two that is too large.
  const long double limit = dtype.is_fp8() ? largest : std::ldexp(1.0L, std::ilogb(largest) + 1);
  const long double distance =
      std::clamp<long double>(got, -limit, limit) - std::clamp<long double>(want, -limit, limit);
  const int exponent = std::clamp(std::ilogb(want), min_exponent, std::ilogb(largest));
  return static_cast<double>(std::ldexp(std::abs(distance), mantissa_bits - exponent));
}

}  // namespace kiln::testing
