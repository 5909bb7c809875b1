// Measures the maths functions against references in `long double`. Run the tests with
// KILN_TEST_ACCURACY=1 to print the worst errors.
#pragma once

#include "tests/support/testing.h"

namespace kiln::test {

using Real = long double;

struct Function {
  const char* name;
  Value (*traced)(const Value&, const Value&);
  Real (*reference)(Real, Real);
  /// In ULP.
  double f32_bound;
  double f64_bound;
  /// For a function that crosses zero: a smaller result is measured in the last place of this.
  Real (*least_scale)(Real) = nullptr;
};

#define FUNCTION(name, expression, reference, ...)                                     \
  Function {                                                                           \
    #name, [](const Value& x, [[maybe_unused]] const Value& y) { return expression; }, \
        [](Real x, [[maybe_unused]] Real y) -> Real { return reference; }, __VA_ARGS__ \
  }

/// With special values, random bits and the ranges where functions bend.
void check_in_f32_and_f64(std::span<const Function> functions);
/// The fast approximations: to 2^-14 in f32, and to 0.6 ULP for every 16-bit input.
void check_approximations(std::span<const Function> functions);
/// The first two derivatives, against differences of the reference.
void check_derivatives(std::span<const Function> functions);

}  // namespace kiln::test
