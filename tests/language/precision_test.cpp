// The fast approximations that the compiler takes unasked, and where it must not.
#include <numeric>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using Function = std::function<Value(const Value&)>;

Tensor every_number(DType dtype) {
  std::vector<std::uint64_t> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  return from_bits(all, dtype);
}

Tensor in_f32(const Function& function, const Tensor& x, DType result) {
  return apply([&](const std::vector<Value>& v) { return function(cast(v[0], f32)); }, {x}, result);
}

/// The accurate f32 result, rounded by a kernel of its own.
Values accurately(const Function& function, const Tensor& x, DType result) {
  return in_f32([](const Value& v) { return v; }, in_f32(function, x, f32), result);
}

COMPILED_TEST("a value that is only stored in 16 bits is within 1 ULP of the accurate one") {
  const std::vector<Function> functions{
      [](const Value& x) { return x * sigmoid(x); },
      [](const Value& x) { return x / (1 + exp(-x)); },
      [](const Value& x) { return 30 * tanh(x / 30); },
      [](const Value& x) { return x * tanh(log1p(exp(minimum(x, 20)))); },
      [](const Value& x) { return exp(sqrt(abs(x)) / 3); },
      [](const Value& x) { return exp(20 * sin(x)); },
      [](const Value& x) { return sin(exp(x)); },
      [](const Value& x) { return log(x * x / 9); },
      [](const Value& x) { return x * x / 9 - 1; },
      [](const Value& x) { return 1 - cos(x); },
      [](const Value& x) { return log(cos(x)); },
      [](const Value& x) { return pow(x, 2.0) - x * x; },
      [](const Value& x) { return log(x + 1) - log(x); },
      [](const Value& x) { return x * (1 + erf(x)); },
      [](const Value& x) { return cast(cast(erf(x), bf16), f32) * 3; },
      [](const Value& x) { return cast(cast(x * 3 / 0.3, f8e4m3), f32) * 0.3; },
  };
  for (const DType dtype : {f16, bf16}) {
    const Tensor x = every_number(dtype);
    for (std::size_t i = 0; i < functions.size(); ++i) {
      INFO("function ", i, " in ", dtype.name());
      CHECK(std::ranges::equal(Values(in_f32(functions[i], x, dtype)),
                               accurately(functions[i], x, dtype), [&](double got, double want) {
                                 return same(got, want) || ulp_error(got, want, dtype) <= 1;
                               }));
    }
  }
}

COMPILED_TEST("a value whose precision can be seen is not approximated") {
  const std::vector<Function> functions{
      [](const Value& x) {
        const FastMath exact(false);
        return erf(x) * sin(x);
      },
      [](const Value& x) { return floor(x * 7 / 7); },
      [](const Value& x) { return where(erf(x) < 0.5205, x, 0); },
      [](const Value& x) { return cast(cast(sin(x) * 30000, i16), f32); },
  };
  const Tensor x = every_number(f16);
  for (const Function& function : functions)
    CHECK(std::ranges::equal(Values(in_f32(function, x, f16)), accurately(function, x, f16), same));
}

}  // namespace
}  // namespace kiln::test
