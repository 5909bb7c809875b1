/// @file
/// Error measures and tolerances for comparing results.
#pragma once

#include <kiln/dtype.h>

#pragma GCC visibility push(default)
/// Tools that test formulas and kernels.
namespace kiln::testing {

/// Two error bounds. A result passes if it is within either.
struct Tolerance {
  /// The bound in units in the last place (ULP) of the result's dtype.
  double ulps;
  /// The bound on the absolute error, for results that suffer cancellation.
  double absolute;

  /// Returns the default bounds. They are 1 ULP for floats of up to 16 bits, and 16 ULP for wider
  /// ones. The absolute bound is 1e-6, or 1e-14 for f64. Integers must be equal.
  static Tolerance of(DType dtype);

  /// Returns whether `got` is within either bound of `want`.
  bool allows(double got, double want, DType dtype) const;
};

/// Returns the distance from `got` to `want`, in ULP of `dtype` at `want`. It is 0 if both are NaN,
/// and infinite if only one is.
double ulp_error(double got, double want, DType dtype);

/// Returns the highest finite value of a float or integer dtype.
double largest_finite(DType dtype);

}  // namespace kiln::testing
#pragma GCC visibility pop
