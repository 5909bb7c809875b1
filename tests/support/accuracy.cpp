#include "tests/support/accuracy.h"

#include <numeric>
#include <random>

namespace kiln::test {
namespace {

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
    const Real want = function.reference(x[i], y[i]);
    const Real scale = function.least_scale != nullptr ? function.least_scale(x[i]) : 0;
    const double error = std::abs(want) < scale ? ulp_error(scale + (got[i] - want), scale, dtype)
                                                : ulp_error(got[i], want, dtype);
    if (error > worst) std::tie(worst, at) = std::pair(error, i);
  }
  const std::string finding =
      fmt::format("{}{} in {} on {}: {:.2f} ULP at ({}, {})", fast ? "fast " : "", function.name,
                  dtype.name(), default_device().to_string(), worst, x[at], y[at]);
  if (std::getenv("KILN_TEST_ACCURACY") != nullptr) fmt::print("{}\n", finding);
  CHECK_MESSAGE(worst <= bound, finding);
}

/// The central difference of the fourth order.
Real slope_of(const std::function<Real(Real)>& function, Real x) {
  const Real step = 0x1p-14L * std::min(std::abs(x), 1.0L);
  const auto rise = [&](Real by) { return function(x + by) - function(x - by); };
  return (8 * rise(step) - rise(2 * step)) / (12 * step);
}

void check_slopes(const Tensor& got, const Values& at, const std::function<Real(Real)>& function,
                  double tolerance, double noise = 0) {
  const Values slopes = got;
  std::size_t compared = 0;
  for (std::size_t i = 0; i < at.size(); ++i) {
    const Real want = slope_of(function, at[i]);
    if (!(std::abs(want) < 1e30)) continue;
    INFO("at ", at[i], " in ", got.dtype().name(), ": ", slopes[i], " for ", double(want));
    CHECK(std::abs(slopes[i] - want) <=
          tolerance * (std::abs(want) + std::abs(function(at[i]))) + noise);
    ++compared;
  }
  CHECK(compared >= 3);
}

}  // namespace

void check_in_f32_and_f64(std::span<const Function> functions) {
  const auto singles = samples(f32);
  const auto doubles = samples(f64);
  for (const Function& function : functions) {
    check_accuracy(function, singles, /*fast=*/false, function.f32_bound);
    check_accuracy(function, doubles, /*fast=*/false, function.f64_bound);
  }
}

void check_approximations(std::span<const Function> functions) {
  for (const DType dtype : {f32, f16, bf16}) {
    const auto inputs = dtype == f32 ? samples(f32) : all_values(dtype);
    for (const Function& function : functions)
      check_accuracy(function, inputs, /*fast=*/true, dtype == f32 ? 1024 : 0.6);
  }
}

void check_derivatives(std::span<const Function> functions) {
  const Values points{-7.3125, -2.625, -0.71875, -0.09375, 0.03125, 0.3125, 0.59375,
                      0.90625, 1.375,  1.8125,   3.1875,   6.5625,  11.125, 25.75};
  constexpr double other = 1.6875;
  for (const Function& function : functions) {
    INFO(std::string(function.name));
    const Elementwise formula(
        {.name = "differentiated",
         .parameters = {{"x", Parameter::Kind::pointer}, {"y", Parameter::Kind::pointer}},
         .num_outputs = 1,
         .body = [&](std::span<const Binding>, std::span<const Value> values) -> Results {
           return function.traced(values[0], values[1]);
         }});
    const auto by_x = [&](Real x) { return function.reference(x, other); };
    const auto by_y = [&](Real y) { return function.reference(other, y); };
    for (const DType dtype : {f32, f64}) {
      const Tensor at = Tensor::from(points, dtype);
      const Tensor fixed = Tensor::full(at.shape(), other, dtype);
      const Tensor ones = Tensor::full(at.shape(), 1, dtype);
      const double tolerance = dtype == f32 ? 2e-5 : 1e-10;
      check_slopes(formula.backward(ones, at, fixed)[0], points, by_x, tolerance, /*noise=*/1e-40);
      if (by_y(2) != by_y(3) && std::isfinite(by_y(2)))
        check_slopes(formula.backward(ones, fixed, at)[1], points, by_y, tolerance);
      if (dtype == f32) continue;
      check_slopes(formula.derivative().backward(ones, nullptr, ones, at, fixed)[1], points,
                   std::bind_front(slope_of, by_x), 1e-6, /*noise=*/1e-9);
    }
  }
}

}  // namespace kiln::test
