// The accuracy that docs/language.md states, against the host's `long double` functions. Run with
// KILN_TEST_ACCURACY=1 to print the worst errors.
#include <numeric>
#include <random>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using Real = long double;

struct Function {
  const char* name;
  Value (*traced)(const Value&, const Value&);
  Real (*reference)(Real, Real);
  double f32_bound;
  double f64_bound;
};

#define FUNCTION(name, expression, reference, ...)                                     \
  Function {                                                                           \
    #name, [](const Value& x, [[maybe_unused]] const Value& y) { return expression; }, \
        [](Real x, [[maybe_unused]] Real y) -> Real { return reference; }, __VA_ARGS__ \
  }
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
    UNARY(erf, 2.5, 2.5),
    UNARY(erfc, 4.5, 5.5),
    FUNCTION(sigmoid, sigmoid(x), 1 / (1 + std::exp(-x)), 4, 3),
};

/// Special values against each other, any bits at all, and the ranges where functions bend.
std::array<Tensor, 2> samples(DType dtype) {
  std::array<std::vector<std::uint64_t>, 2> bits;
  const auto add = [&](double x, double y) {
    bits[0].push_back(Number(x).encode(dtype));
    bits[1].push_back(Number(y).encode(dtype));
  };
  const Values special{0.0, -0.0, 1, -1, 2, -2, 0.5, 3, -3, inf, -inf, nan, 1e-40, -1e-40, 3e38};
  for (const double x : special) {
    for (const double y : special) add(x, y);
  }
  std::mt19937_64 generator(7);
  std::uniform_real_distribution<double> unit(-1, 1);
  for (int i = 0; i < 8000; ++i) {
    for (auto& operand : bits) operand.push_back(generator());
    for (const double scale : {0.2, 2.0, 12.0, 110.0, 7e4})
      add(scale * unit(generator), 8 * unit(generator));
    add(1 + unit(generator) / 8, 200 * unit(generator));
  }
  return {from_bits(bits[0], dtype), from_bits(bits[1], dtype)};
}

/// Every value, each with another at random.
std::array<Tensor, 2> all_values(DType dtype) {
  std::vector<std::uint64_t> bits(1 << 16);
  std::iota(bits.begin(), bits.end(), 0);
  return {from_bits(bits, dtype), random_normal({bits.size()}, dtype, 3, 4)};
}

void check_accuracy(const Function& function, const std::array<Tensor, 2>& inputs, bool fast,
                    double bound) {
  const DType dtype = inputs[0].dtype();
  const auto body = [&](const std::vector<Value>& x) {
    const FastMath mode(fast);
    return function.traced(x[0], x[1]);
  };
  const Values got = apply(body, {inputs[0], inputs[1]}, dtype);
  const Values x = inputs[0];
  const Values y = inputs[1];
  double worst = 0;
  std::size_t at = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double error = ulp_error(got[i], function.reference(x[i], y[i]), dtype);
    if (error > worst) std::tie(worst, at) = std::pair(error, i);
  }
  const std::string finding =
      fmt::format("{}{} in {} on {}: {:.2f} ULP at ({}, {})", fast ? "fast " : "", function.name,
                  dtype.name(), default_device().to_string(), worst, x[at], y[at]);
  if (std::getenv("KILN_TEST_ACCURACY") != nullptr) fmt::print("{}\n", finding);
  CHECK_MESSAGE(worst <= bound, finding);
}

DEVICE_TEST("maths functions keep their bounds in f32 and f64") {
  const auto singles = samples(f32);
  const auto doubles = samples(f64);
  for (const Function& function : functions) {
    check_accuracy(function, singles, /*fast=*/false, function.f32_bound);
    check_accuracy(function, doubles, /*fast=*/false, function.f64_bound);
  }
}

COMPILED_TEST("the fast approximations are good to 2^-14 in f32") {
  const auto singles = samples(f32);
  for (const Function& function : functions) check_accuracy(function, singles, /*fast=*/true, 1024);
}

COMPILED_TEST("the fast approximations are within 0.6 ULP for every 16-bit input") {
  for (const DType dtype : {f16, bf16}) {
    const auto inputs = all_values(dtype);
    for (const Function& function : functions) check_accuracy(function, inputs, /*fast=*/true, 0.6);
  }
}

}  // namespace
}  // namespace kiln::test
