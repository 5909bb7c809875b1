#pragma once

#include <kiln/language.h>

#include <cmath>

#include "dsl/float_format.h"

namespace kiln {

/// The fields of a float dtype. `integer` and the functions of values are for f32 and f64.
struct FloatFields {
  explicit FloatFields(DType dtype)
      : dtype(dtype),
        integer(dtype == f64 ? i64 : i32),
        mantissa_bits(dtype == f64   ? 52
                      : dtype == f32 ? 23
                                     : format_of(dtype).mantissa_bits),
        bias(dtype == f64   ? 1023
             : dtype == f32 ? 127
                            : format_of(dtype).bias()) {}

  double least_normal() const { return std::ldexp(1.0, 1 - bias); }

  /// For an i32 exponent in the normal range.
  Value power_of_two(const Value& exponent) const {
    return bitcast(cast(exponent + bias, integer) << mantissa_bits, dtype);
  }

  /// The largest power of two up to `|x|`; 0 for a subnormal, and infinity for a NaN.
  Value binade(const Value& x) const {
    return bitcast(bitcast(x, integer) & (std::int64_t{2 * bias + 1} << mantissa_bits), dtype);
  }

  DType dtype;
  DType integer;
  int mantissa_bits;
  int bias;
};

}  // namespace kiln
