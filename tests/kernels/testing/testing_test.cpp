#include <kiln/testing.h>

#include "examples/block_kernels.h"
#include "tests/support/child.h"

namespace kiln::test {
namespace {

using testing::assert_close;
using testing::check;
using testing::Report;

KILN_ELEMENTWISE(smooth_gate, Value a, Value b) { return tanh(a) * b; }
KILN_ELEMENTWISE_N(2, two_cubes, Value x) { return {x * x * x * 0.3, x * 0.3 * x * x}; }
KILN_ELEMENTWISE(no_energy, Value nu) { return 0 * nu; }
KILN_ELEMENTWISE(mostly_no_energy, Value nu) { return where(nu > 0x1p57, 1, 0 * nu); }
KILN_ELEMENTWISE(naive_softplus, Value x) { return log(1 + exp(x)); }
KILN_ELEMENTWISE(wrong_backward, Value x) { return sin(x); }
KILN_BACKWARD(wrong_backward, Value grad, Value x) { return grad * cos(x) * 1.001; }

KILN_ELEMENTWISE(wrong_far_out, Value x) { return clamp(x, -10, 10); }
KILN_BACKWARD(wrong_far_out, Value grad, Value) { return grad; }
KILN_ELEMENTWISE(wrong_from_output, Value x) { return exp(x); }
KILN_BACKWARD_FROM_OUTPUT(wrong_from_output, Value grad, Value y) {
  return grad * (y * y * y) / (y * y);
}
KILN_ELEMENTWISE(nowhere_finite, Value x) { return sqrt(x - 1000); }
KILN_ELEMENTWISE(masked_swish, Value x, Value beta, Value mask) {
  return where(mask, x * sigmoid(beta * x), 0);
}

KILN_KERNEL(unmasked_store, Ptr x, Ptr y, Index n) {
  auto offsets = program_id(0) * 256 + arange(0, 256);
  store(y + offsets, load(x + offsets, offsets < n));
}

std::string failures_of(const Report& report) {
  std::string tests;
  for (const testing::Finding& finding : report.findings)
    tests += finding.failed != 0 ? finding.test + ";" : "";
  return tests;
}

DEVICE_TEST("check passes a right formula, by itself and against a reference") {
  const Report passing = check(smooth_gate, {.dtypes = {bf16}});
  CHECK_MESSAGE(passing.passed(), passing);
  CHECK(passing.findings.size() == 6);
  CHECK(passing.findings[0].compared > 2 * 65536);
  CHECK_NOTHROW(check(smooth_gate, [](double a, double b) { return std::tanh(a) * b; },
                      {.dtypes = {bf16}, .gradients = false})
                    .require());
}

DEVICE_TEST("check fails a formula that overflows in f32, unless its range avoids that") {
  const Report report = check(naive_softplus, {.dtypes = {bf16}, .gradients = false});
  CHECK(failures_of(report) == "values;");
  CHECK_HAS(report.to_string(), "out is inf");
  CHECK_THROWS_AS(report.require(), testing::Mismatch);
  CHECK(check(naive_softplus, {.dtypes = {bf16}, .max = 80, .gradients = false}).passed());
}

DEVICE_TEST("check fails a wrong backward, and a formula that is not its reference") {
  CHECK(failures_of(check(wrong_backward, {.dtypes = {f32}})) == "derivative;");
  const auto reference = [](double x) { return x * std::erfc(-x / std::sqrt(2)) / 2; };
  const Report report = check(ops::gelu_tanh, reference, {.dtypes = {f16}, .gradients = false});
  CHECK(failures_of(report) == "values;");
  CHECK_HAS(report.to_string(), " ULP  at x=-");
  CHECK_ERROR(check(smooth_gate, reference), "takes 2 tensors", "takes 1 numbers");
}

TEST_CASE("check reaches far from 0, tests a backward from the output, and takes a mask") {
  testing::CheckOptions options{.device = Device::cpu(), .dtypes = {bf16}};
  CHECK(failures_of(check(wrong_far_out, options)) == "derivative;");
  CHECK(failures_of(check(wrong_from_output, options)).starts_with("output values;"));
  CHECK(failures_of(check(nowhere_finite, options)) == "derivative;");
  options.finite_differences = false;
  CHECK(check(wrong_far_out, options).passed());
  const Report report =
      check(masked_swish,
            {.device = Device::cpu(), .dtypes = {f16}, .input_dtypes = {{"mask", boolean}}});
  CHECK_MESSAGE(report.passed(), report);
}

DEVICE_TEST("check tests block-style kernels, and sees a write outside the output") {
  using Tensors = const std::vector<Tensor>&;
  const auto silu_mul = [](Tensors in, Tensors out) {
    block::block_silu_mul[cdiv(out[0].numel(), 1024)](in[0], in[1], out[0], out[0].numel(), 1024);
  };
  const Report right = check(
      silu_mul, [](double g, double u) { return g / (1 + std::exp(-g)) * u; }, {.dtypes = {f16}});
  CHECK_MESSAGE(right.passed(), right);

  const auto copy = [](Tensors in, Tensors out) {
    unmasked_store[cdiv(out[0].numel(), 256)](in[0], out[0], out[0].numel());
  };
  const Report wrong = check(copy, [](double x) { return x; }, {.dtypes = {f32}});
  CHECK(failures_of(wrong) == "layouts;");
  CHECK_HAS(wrong.to_string(), "offset 1 ");
}

TEST_CASE("gradients of two outputs that cancel are ill-conditioned, not wrong") {
  const Report report = check(two_cubes, {.dtypes = {f32}, .min = -1000, .max = 1000});
  CHECK_MESSAGE(report.passed(), report);
}

TEST_CASE("an absolute bound follows the size of the data") {
  CHECK_ERROR(assert_close(Tensor::zeros({2}, f32, Device::cpu()), {2.4e-7, -2.4e-7}), "2 of 2");
  CHECK_NOTHROW(assert_close(Tensor::from({1, 0}, f32, Device::cpu()), {1, 2.4e-7}));

  const testing::CheckOptions options{.dtypes = {f32}, .min = 1e3, .max = 1e18, .gradients = false};
  CHECK_FALSE(check(no_energy, [](double nu) { return 6.626e-34 * nu; }, options).passed());
  // Each of these errors is within the bound, which the one large result sets.
  const Report excused =
      check(mostly_no_energy, [](double nu) { return nu > 0x1p57 ? 1 : 6.626e-34 * nu; }, options);
  CHECK_FALSE(excused.passed());
  CHECK_HAS(excused.to_string(), "most results are too ill-conditioned");
}

TEST_CASE("assert_close says where and by how much") {
  const Tensor x = Tensor::from({1, 2, 3, nan, 5, inf}, bf16, Device::cpu()).reshape({2, 3});
  CHECK_NOTHROW(assert_close(x, {1.007, 2, 3, nan, 5, inf}));
  CHECK_ERROR(assert_close(x, {1, 2.5, 3, nan, 9, inf}),
              "testing_test.cpp:", "2 of 6 bf16 elements",
              "the first, at [0, 1] is 2, not 2.5: off by 0.5, or 32 ULP",
              "the worst, at [1, 1] is 5, not 9");
  CHECK_ERROR(assert_close(x, {1, 2, 3, 4, 5, inf}), "at [1, 0] is nan");
  CHECK_ERROR(assert_close(x, x.reshape({3, 2})), "[2, 3], not [3, 2]");
  CHECK_ERROR(assert_close(Tensor::from({7}, i32, Device::cpu()), std::vector{8.0}), "is 7, not 8");
}

}  // namespace
}  // namespace kiln::test
