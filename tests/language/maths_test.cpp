// The accuracy that docs/maths.md states for the functions of <cmath>.
#include "tests/support/accuracy.h"

namespace kiln::test {
namespace {

#define UNARY(name, ...) FUNCTION(name, name(x), std::name(x), __VA_ARGS__)

constexpr std::array functions{
    FUNCTION(divide, x / y, x / y, 0.5, 0.501),  // The reference itself is rounded to 64 bits.
    UNARY(sqrt, 0.5, 0.501),
    FUNCTION(rsqrt, rsqrt(x), 1 / std::sqrt(x), 2.5, 2),
    UNARY(exp, 2.5, 1.5),
    UNARY(exp2, 2.5, 1.5),
    UNARY(expm1, 1.5, 1.5),
    UNARY(log, 1.5, 1.5),
    UNARY(log2, 1.5, 1.5),
    UNARY(log1p, 1.5, 1.5),
    FUNCTION(pow, pow(x, y), std::pow(x, y), 4.5, 2.5),
    UNARY(sin, 2.5, 2.5),
    UNARY(cos, 2.5, 2.5),
    UNARY(atan, 2.5, 2.5),
    UNARY(tanh, 2.5, 2.5),
    UNARY(log10, 2.5, 2),
    UNARY(cbrt, 1.5, 4),
    UNARY(tan, 4.5, 2.5),
    UNARY(asin, 2.5, 2.5),
    UNARY(acos, 2.5, 2.5),
    FUNCTION(atan2, atan2(x, y), std::atan2(x, y), 3.5, 2.5),
    FUNCTION(hypot, hypot(x, y), std::hypot(x, y), 3.5, 2.5),
    UNARY(sinh, 3.5, 2.5),
    UNARY(cosh, 2.5, 2),
    UNARY(asinh, 3.5, 3.5),
    UNARY(acosh, 4.5, 3.5),
    UNARY(atanh, 3.5, 2.5),
    FUNCTION(remainder, remainder(x, y), std::remainder(x, y), 0, 0),
    UNARY(tgamma, 5.5, 10.5),
    UNARY(erf, 2.5, 2.5),
    UNARY(erfc, 4.5, 5.5),
    FUNCTION(sigmoid, sigmoid(x), 1 / (1 + std::exp(-x)), 4, 3),
};

DEVICE_TEST("maths functions keep their bounds in f32 and f64") { check_in_f32_and_f64(functions); }

COMPILED_TEST("the fast approximations are good to 2^-14, and to 0.6 ULP in 16 bits") {
  check_approximations(functions);
}

TEST_CASE("maths functions have their derivatives") {
  run_on(Device::interpreter(), [] { check_derivatives(functions); });
}

}  // namespace
}  // namespace kiln::test
