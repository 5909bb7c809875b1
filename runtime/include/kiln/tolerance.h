// How far apart two numbers are, and may be.
#pragma once

#include <kiln/dtype.h>

namespace kiln::testing {

/// A result passes if it is within either bound.
struct Tolerance {
  /// Units in the last place of the result's dtype.
  double ulps;
  /// For results that cancel.
  double absolute;

  /// 1 ULP up to 16 bits and 16 ULP above; 1e-6, but 1e-14 for f64. Integers must be equal.
  static Tolerance of(DType dtype);

  bool allows(double got, double want, DType dtype) const;
};

/// The distance from `got` to `want`, in units in the last place of `dtype` at `want`. It is 0 for
/// two NaNs, and infinite for one.
double ulp_error(double got, double want, DType dtype);

/// For an integer dtype, its highest value.
double largest_finite(DType dtype);

}  // namespace kiln::testing
