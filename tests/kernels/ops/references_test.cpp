// The library against its definitions in PyTorch's documentation, with derivatives worked by hand.
#include <kiln/testing.h>

#include <numbers>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using Real = long double;

Real logistic(Real x) { return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x)); }
Real soft_plus(Real x) { return std::max<Real>(x, 0) + std::log1p(std::exp(-std::abs(x))); }
Real sech2(Real x) { return std::abs(x) > 2000 ? 0 : 1 / (std::cosh(x) * std::cosh(x)); }
Real normal_cdf(Real x) { return std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2; }
Real normal_pdf(Real x) { return std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi_v<Real>); }

const Real tanh_factor = std::sqrt(2 / std::numbers::pi_v<Real>);
Real tanh_argument(Real x) { return tanh_factor * (x + 0.044715L * x * x * x); }
constexpr Real selu_alpha = 1.6732632423543772848170429916717L;
constexpr Real selu_scale = 1.0507009873554804934193349852946L;

struct Definition {
  const Elementwise& formula;
  /// Those after `x`. A number for a tensor fills it.
  std::vector<double> arguments;
  Real (*value)(Real);
  Real (*slope)(Real);
  /// Whether the result is a difference of terms that nearly agree somewhere.
  bool value_cancels = false;
  bool slope_cancels = false;
};

#define OF_X(expression) []([[maybe_unused]] Real x) -> Real { return expression; }

constexpr auto relu = OF_X(std::max<Real>(x, 0));
constexpr auto step = OF_X(x > 0);
constexpr auto silu = OF_X(x * logistic(x));
constexpr auto silu_slope = OF_X(logistic(x) * (1 + x * logistic(-x)));
constexpr auto gelu = OF_X(x * normal_cdf(x));
constexpr auto gelu_slope = OF_X(normal_cdf(x) + x * normal_pdf(x));
const auto gelu_tanh = OF_X(x * logistic(2 * tanh_argument(x)));
const auto gelu_tanh_slope =
    OF_X(logistic(2 * tanh_argument(x)) +
         x / 2 * sech2(tanh_argument(x)) * tanh_factor * (1 + 3 * 0.044715L * x * x));

std::vector<Definition> definitions() {
  return {
      {ops::relu, {}, relu, step},
      {ops::relu6, {}, OF_X(std::clamp<Real>(x, 0, 6)), OF_X(x > 0 && x < 6)},
      {ops::leaky_relu, {}, OF_X(x > 0 ? x : 0.01L * x), OF_X(x > 0 ? 1 : 0.01L)},
      {ops::prelu, {0.25}, OF_X(x > 0 ? x : x / 4), OF_X(x > 0 ? 1 : 0.25)},
      {ops::squared_relu, {}, OF_X(x > 0 ? x * x : 0), OF_X(x > 0 ? 2 * x : 0)},
      {ops::threshold, {0.5, -3}, OF_X(x > 0.5 ? x : -3), OF_X(x > 0.5)},
      {ops::hardtanh, {}, OF_X(std::clamp<Real>(x, -1, 1)), OF_X(std::abs(x) < 1)},
      {ops::hardsigmoid,
       {},
       OF_X(std::clamp<Real>(x + 3, 0, 6) / 6),
       OF_X((std::abs(x) < 3) / 6.0L)},
      {ops::hardswish,
       {},
       OF_X(x * std::clamp<Real>(x + 3, 0, 6) / 6),
       OF_X(x <= -3 ? 0
            : x < 3 ? (2 * x + 3) / 6
                    : 1)},
      {ops::hardshrink, {}, OF_X(std::abs(x) > 0.5 ? x : 0), OF_X(std::abs(x) > 0.5)},
      {ops::softshrink, {}, OF_X(x - std::clamp<Real>(x, -0.5, 0.5)), OF_X(std::abs(x) > 0.5)},
      {ops::exp, {}, OF_X(std::exp(x)), OF_X(std::exp(x))},
      {ops::sigmoid, {}, logistic, OF_X(logistic(x) * logistic(-x))},
      {ops::logsigmoid, {}, OF_X(-soft_plus(-x)), OF_X(logistic(-x))},
      {ops::tanh, {}, OF_X(std::tanh(x)), sech2},
      {ops::tanhshrink, {}, OF_X(x - std::tanh(x)), OF_X(std::tanh(x) * std::tanh(x)), true},
      {ops::softsign, {}, OF_X(x / (1 + std::abs(x))), OF_X(1 / std::pow(1 + std::abs(x), 2))},
      {ops::softplus, {}, OF_X(x > 20 ? x : soft_plus(x)), OF_X(x > 20 ? 1 : logistic(x))},
      {ops::softplus,
       {2, 3},
       OF_X(x > 1.5 ? x : soft_plus(2 * x) / 2),
       OF_X(x > 1.5 ? 1 : logistic(2 * x))},
      {ops::elu, {}, OF_X(x > 0 ? x : std::expm1(x)), OF_X(x > 0 ? 1 : std::exp(x))},
      {ops::selu,
       {},
       OF_X(selu_scale * (x > 0 ? x : selu_alpha * std::expm1(x))),
       OF_X(selu_scale * (x > 0 ? 1 : selu_alpha * std::exp(x)))},
      {ops::celu, {2}, OF_X(x > 0 ? x : 2 * std::expm1(x / 2)), OF_X(x > 0 ? 1 : std::exp(x / 2))},
      {ops::silu, {}, silu, silu_slope, false, true},
      {ops::swish,
       {2},
       OF_X(x * logistic(2 * x)),
       OF_X(logistic(2 * x) * (1 + 2 * x * logistic(-2 * x))),
       false,
       true},
      {ops::quick_gelu,
       {},
       OF_X(x * logistic(1.702L * x)),
       OF_X(logistic(1.702L * x) * (1 + 1.702L * x * logistic(-1.702L * x))),
       false,
       true},
      {ops::mish,
       {},
       OF_X(x * std::tanh(soft_plus(x))),
       OF_X(std::tanh(soft_plus(x)) + x * sech2(soft_plus(x)) * logistic(x)),
       false,
       true},
      {ops::gelu, {}, gelu, gelu_slope, false, true},
      {ops::gelu, {1}, gelu_tanh, gelu_tanh_slope, false, true},
      {ops::gelu_tanh, {}, gelu_tanh, gelu_tanh_slope, false, true},
      {ops::silu_mul, {1}, silu, silu_slope, false, true},
      {ops::gelu_mul, {1}, gelu, gelu_slope, false, true},
      {ops::relu_mul, {-0.5}, OF_X(std::max<Real>(x, 0) / -2), OF_X((x > 0) / -2.0)},
      {ops::clamped_swiglu,
       {-9},
       OF_X(-6 * (x > 7 ? 7 * logistic(7 * 1.702L) : x * logistic(1.702L * x))),
       OF_X(x > 7 ? 0 : -6 * logistic(1.702L * x) * (1 + 1.702L * x * logistic(-1.702L * x))),
       false,
       true},
      {ops::bias_relu, {0.5}, OF_X(std::max<Real>(x + 0.5, 0)), OF_X(x > -0.5)},
      {ops::bias_gelu, {0}, gelu, gelu_slope, false, true},
      {ops::bias_silu, {0}, silu, silu_slope, false, true},
  };
}

/// Every finite value of a 16-bit dtype. For a wider one, those of f16 that are below 40.
Tensor inputs_for(DType dtype) {
  Values values;
  for (std::uint64_t bits = 0; bits < 65536; bits += dtype.size() == 2 ? 1 : 7) {
    const double value = Number::decode(bits, dtype == bf16 ? bf16 : f16).to_double();
    if (std::abs(value) < (dtype.size() == 2 ? inf : 40)) values.push_back(value);
  }
  return Tensor::from(values, dtype);
}

std::vector<Argument> arguments_for(const Definition& definition, const Tensor& x,
                                    const Tensor& second) {
  std::vector<Argument> arguments{x};
  for (const double value : definition.arguments) {
    const Parameter& parameter = definition.formula.definition().parameters[arguments.size()];
    arguments.push_back(parameter.kind == Parameter::Kind::pointer ? Argument(second)
                        : parameter.is_constant() ? Argument(static_cast<int>(value))
                                                  : Argument(value));
  }
  return arguments;
}

void check_definition(const Definition& definition, const Tensor& x) {
  const DType dtype = x.dtype();
  INFO(definition.formula.name(), " in ", dtype);
  const Tensor ones = Tensor::full(x.shape(), 1, dtype);
  const Tensor second =
      Tensor::full(x.shape(), definition.arguments.empty() ? 0 : definition.arguments[0], dtype);
  std::vector<Argument> arguments = arguments_for(definition, x, second);
  arguments.insert(arguments.begin(), ones);

  const auto compare = [&](const Tensor& got, Real (*function)(Real), bool cancels) {
    Values want = x;
    for (double& value : want) value = static_cast<double>(function(value));
    // In a wide dtype, the tail of a function such as erfc magnifies the rounding of its argument.
    const testing::Tolerance bound = dtype.size() == 2
                                         ? testing::Tolerance{1, cancels ? 1e-6 : 0}
                                         : testing::Tolerance{8, dtype == f32 ? 1e-6 : 2e-15};
    CHECK_NOTHROW(testing::assert_close(got, want, bound));
  };
  compare(definition.formula.call(std::span(arguments).subspan(1))[0], definition.value,
          definition.value_cancels);
  compare(definition.formula.derivative().call(arguments)[0], definition.slope,
          definition.slope_cancels);
}

COMPILED_TEST("the library and its gradients follow their definitions") {
  for (const DType dtype : float_dtypes) {
    const Tensor x = inputs_for(dtype);
    for (const Definition& definition : definitions()) check_definition(definition, x);
  }
}

/// All that an 8-bit dtype holds. For a wider integer, small ones and those whose products wrap.
Values values_of(DType dtype) {
  if (dtype == boolean) return {0, 1};
  Values values;
  for (std::uint64_t bits = 0; bits < 256; ++bits) {
    const double value = Number::decode(bits, dtype.size() == 1 ? dtype : i8).to_double();
    if (std::isfinite(value) && (value >= 0 || !dtype.is_unsigned_integer()))
      values.push_back(value);
  }
  if (dtype.size() > 1) values.push_back(dtype.size() == 2 ? 32767 : 50'000);
  if (dtype.size() > 1 && dtype.is_signed_integer())
    values.push_back(-std::ldexp(1, dtype.bits() - 1));
  return values;
}

/// A second tensor is an f32, so that the definition's own number fits.
void check_in_other_dtype(const Definition& definition, DType dtype) {
  INFO(definition.formula.name(), " of ", dtype);
  const Values inputs = values_of(dtype);
  const Tensor x = Tensor::from(inputs, dtype);
  const Tensor second =
      Tensor::full({}, definition.arguments.empty() ? 0 : definition.arguments[0], f32);
  const Tensor got = definition.formula.call(arguments_for(definition, x, second))[0];
  Values want = inputs;
  for (double& value : want) {
    const Real exact = definition.value(value);
    // An integer result wraps, as PyTorch's does.
    value = got.dtype().is_float()
                ? static_cast<double>(exact)
                : Number::decode(static_cast<std::uint64_t>(static_cast<std::int64_t>(exact)),
                                 got.dtype())
                      .to_double();
    if (!got.dtype().is_float()) REQUIRE(exact == std::floor(exact));
  }
  if (!got.dtype().is_float()) {
    CHECK(Values(got) == want);
    return;
  }
  CHECK(got.dtype() == f32);
  CHECK_NOTHROW(testing::assert_close(got, want, {{8, definition.value_cancels ? 1e-6 : 1e-7}}));
}

DEVICE_TEST("the library follows its definitions in integers, booleans and fp8") {
  // The compiled devices take the dtypes that differ most.
  std::vector<DType> dtypes{u8, i32};
  if (default_device() != Device::cpu())
    dtypes.insert(dtypes.end(), {boolean, i8, i16, i64, u16, u32, u64, f8e4m3, f8e5m2});
  for (const DType dtype : dtypes) {
    for (const Definition& definition : definitions()) check_in_other_dtype(definition, dtype);
  }
}

DEVICE_TEST("operators with fractional results neither wrap nor truncate between two integers") {
  const Tensor a = Tensor::from({100, -7}, i8);
  const Tensor b = Tensor::from({127, 2}, i8);
  const auto check = [](const Tensor& got, const Values& want) {
    CHECK_NOTHROW(testing::assert_close(got, want, {{8, 1e-7}}));
  };
  check(ops::bias_gelu(a, b), {227, static_cast<double>(gelu(-5))});
  check(ops::bias_silu(a, b), {227, static_cast<double>(silu(-5))});
  check(ops::silu_mul(a, b), {12700, static_cast<double>(2 * silu(-7))});
  check(ops::clamped_swiglu(a, b, 0, 200), {50 * 128, -3.5 * 3});
  CHECK(Values(ops::to_fp8(a, b)) == Values{0.8125, -3.5});
  CHECK(Values(ops::from_fp8(a, b, f32)) == Values{12700, -14});
}

TEST_CASE("every operator of the library has a definition here") {
  const std::vector<Definition> all = definitions();
  for (const Formula* formula : all_formulas()) {
    const std::string file = formula->definition().location.file_name();
    if (file.find("tests/") != std::string::npos || formula->name().ends_with("_fp8")) continue;
    // The Python tests compare these with PyTorch.
    if (formula->definition().reduces || file.ends_with("optimisers.cpp") ||
        file.ends_with("clipping.cpp") || file.ends_with("dropout.cpp"))
      continue;
    INFO(formula->name());
    CHECK(std::ranges::any_of(
        all, [&](const Definition& definition) { return &definition.formula == formula; }));
  }
}

}  // namespace
}  // namespace kiln::test
