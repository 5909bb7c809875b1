#include <kiln/testing.h>

#include <numbers>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using testing::assert_close;

Tensor ones_like(const Tensor& x) { return Tensor::full(x.shape(), 1, x.dtype()); }

KILN_ELEMENTWISE(any_function, Value a, Value b, int which) {
  const std::array all{sqrt(a),
                       rsqrt(a),
                       exp(a),
                       exp2(a),
                       expm1(a),
                       log(a),
                       log2(a),
                       log1p(a),
                       sin(a),
                       cos(a),
                       atan(a),
                       tanh(a),
                       erf(a),
                       erfc(a),
                       sigmoid(a),
                       abs(a - 2),
                       -a,
                       floor(a) + ceil(b) * round(a),
                       a - b,
                       a / b,
                       a % b,
                       pow(a, b),
                       fma(a, b, a),
                       maximum(a, b),
                       minimum(a, b),
                       fmax(a, b),
                       fmin(a, b),
                       clamp(a, b, 3),
                       floor_mod(-a, b),
                       floor_div(a, b),
                       cast(a, f16) * b,
                       where(a > b, where(b > 1, a * b, a), sin(a))};
  require(which < std::ssize(all), "that was the last");
  return all[which];
}

TEST_CASE("every operation's derivative agrees with finite differences") {
  const Tensor a = Tensor::from({0.3, 1.7, 2.6, 3.4}, f64, Device::interpreter());
  const Tensor b = Tensor::from({0.9, 0.4, 1.1, 3.9}, f64, Device::interpreter());
  const Tensor grad = Tensor::from({1, -2, 0.5, 3}, f64, Device::interpreter());
  constexpr int count = 32;
  constexpr int rounds_to_f16 = 30;
  for (int which = 0; which < count; ++which) {
    const std::vector<Tensor> got = any_function.backward(grad, a, b, which);
    for (const int input : {0, 1}) {
      INFO("function ", which, ", input ", input);
      const auto at = [&](double shift) {
        Values moved = input == 0 ? a : b;
        for (double& value : moved) value += shift;
        const Tensor x = Tensor::from(moved, f64, Device::interpreter());
        return Values(input == 0 ? any_function(x, b, which) : any_function(a, x, which));
      };
      Values want = grad;
      const Values above = at(1e-6), below = at(-1e-6), factors = b;
      for (std::size_t i = 0; i < want.size(); ++i)
        want[i] *= which == rounds_to_f16 && input == 0 ? factors[i] : (above[i] - below[i]) / 2e-6;
      CHECK_NOTHROW(assert_close(got[input], want, {{0, 1e-6}}));
    }
  }
  CHECK_ERROR(any_function(a, b, count), "that was the last");
}

KILN_ELEMENTWISE(guarded_root, Value x) { return where(x > 0, sqrt(x), 0); }
KILN_ELEMENTWISE(twice_guarded, Value x) {
  auto root = sqrt(x);
  return where(x > 0, root, 0) + where(x > 1, 2 * root, x);
}

DEVICE_TEST("a branch that is not taken adds no NaN") {
  const Tensor x = Tensor::from({-1, 0, 4}, f32);
  CHECK(Values(guarded_root.backward(ones_like(x), x)[0]) == Values{0, 0, 0.25});
  CHECK(Values(twice_guarded.backward(ones_like(x), x)[0]) == Values{1, 1, 0.75});
  const AnyFormula& first = guarded_root.derivative();
  CHECK(Values(first.only("x").backward(ones_like(x), ones_like(x), x)[0]) ==
        Values{0, 0, -0.03125});
}

KILN_ELEMENTWISE_N(5, ties, Value a, Value b) {
  return {maximum(a, b), fmax(a, b), clamp(a, b, 9), abs(a - b), pow(a - 1, b - 1)};
}

DEVICE_TEST("gradients at ties are PyTorch's") {
  const Tensor one = Tensor::from({1}, f32);
  const Tensor zero = Tensor::from({0}, f32);
  const std::array<Values, 5> want{{{0.5, 0.5}, {1, 0}, {1, 0}, {0, 0}, {0, 0}}};
  for (int output = 0; output < 5; ++output) {
    INFO("output ", output);
    const auto grad = [&](int i) { return i == output ? one : zero; };
    const std::vector<Tensor> got =
        ties.backward(grad(0), grad(1), grad(2), grad(3), grad(4), one, one);
    // Adding 0 drops the sign of a zero, and no other.
    CHECK(Values{Values(got[0])[0] + 0.0, Values(got[1])[0] + 0.0} == want[output]);
  }
}

KILN_ELEMENTWISE(wrapped, Value a, Value b) { return floor_mod(a, b); }
KILN_ELEMENTWISE(remainder_of, Value a, Value b) { return a % b; }
KILN_ELEMENTWISE(clamped, Value x, Value low, Value high) { return clamp(x, low, high); }

DEVICE_TEST("a remainder of 0 has a gradient") {
  const Tensor a = Tensor::from({-4, 4, 4, 0}, f32);
  const Tensor b = Tensor::from({2, -2, 1, 3}, f32);
  for (const Elementwise* formula : {&wrapped, &remainder_of}) {
    const std::vector<Tensor> got = formula->backward(ones_like(a), a, b);
    CHECK(Values(got[0]) == Values{1, 1, 1, 1});
    assert_close(got[1], {2, 2, -4, 0});
  }
}

TEST_CASE("check does not take a jump on either side for a slope") {
  const testing::Report report =
      testing::check(remainder_of, {.device = Device::interpreter(), .dtypes = {f64}});
  CHECK_MESSAGE(report.passed(), report);
}

DEVICE_TEST("clamp gives no gradient to any operand at a NaN") {
  const Tensor x = Tensor::from({NAN, 5, 5, 5, -5}, f32);
  const std::vector<Tensor> got = clamped.backward(
      ones_like(x), x, Tensor::from({0, NAN, 0, 0, 0}, f32), Tensor::from({1, 1, NAN, 1, 1}, f32));
  CHECK(Values(got[0]) == Values{0, 0, 0, 0, 0});
  CHECK(Values(got[1]) == Values{0, 0, 0, 0, 1});
  CHECK(Values(got[2]) == Values{0, 0, 0, 1, 0});
}

DEVICE_TEST("a backward is a formula, and has a backward") {
  const Tensor x = Tensor::from({1}, f64);
  const AnyFormula& first = ops::sigmoid.derivative();
  assert_close(first.backward(ones_like(x), ones_like(x), x)[1], {-0.0908577477}, {{0, 1e-10}});
  const AnyFormula& second = first.derivative();
  const Tensor zero = Tensor::zeros({1}, f64);
  assert_close(second.only("x").backward(zero, x, x, x, x)[0], {-0.0353255805}, {{0, 1e-10}});
}

TEST_CASE("second derivatives pass through nested formulas, supplied backwards and broadcasts") {
  for (const Formula* formula : {&ops::silu_mul.derivative(), &ops::mish.derivative()}) {
    const testing::Report report = testing::check(
        *formula, {.device = Device::interpreter(), .dtypes = {f64}, .min = -9, .max = 9});
    CHECK_MESSAGE(report.passed(), report);
  }
}

KILN_ELEMENTWISE(straight_through, Value x, Scalar gain) {
  return cast(cast(x, i32), x.dtype()) * gain;
}
KILN_BACKWARD(straight_through, Value grad, Value, Scalar gain) { return grad * gain; }
KILN_ELEMENTWISE(quantised_square, Value x) { return where(x > 0, straight_through(x * x, 3), 0); }

DEVICE_TEST("a supplied backward is used inside other formulas too") {
  const Tensor x = Tensor::from({1.5, -1.5}, f32);
  CHECK(Values(quantised_square(x)) == Values{6, 0});
  CHECK(Values(straight_through.backward(ones_like(x), x, 2)[0]) == Values{2, 2});
  CHECK(Values(quantised_square.backward(ones_like(x), x)[0]) == Values{9, 0});
}

KILN_ELEMENTWISE(mismatched, Value x, Scalar gain) { return x * gain; }
KILN_BACKWARD(mismatched, Value grad, Value x) { return grad * x; }
KILN_ELEMENTWISE(iterated, Value x, Index n) {
  Var y = x;
  for ([[maybe_unused]] const Value i : range(0, n)) y *= x;
  return y;
}

DEVICE_TEST("a backward that cannot be made is an error") {
  const Tensor x = Tensor::from({2}, f32);
  CHECK_ERROR(mismatched.backward(x, x, 1),
              "autodiff_test.cpp:", "(Value grad, Value x, Scalar gain)");
  CHECK(Values(iterated(x, 2)) == Values{8});
  CHECK_ERROR(iterated.backward(x, x, 2), "range has no derived gradient", "KILN_BACKWARD");
}

KILN_ELEMENTWISE(reinterpreted, Value x) { return bitcast(cast(x, f16), bf16); }
KILN_ELEMENTWISE(held_factor, Value x) { return bitcast(x, f32) * detach(x); }

DEVICE_TEST("an operation with no rule is an error, and only detach stops a gradient") {
  const Tensor x = Tensor::from({3}, f32);
  CHECK_ERROR(reinterpreted.backward(x, x),
              "autodiff_test.cpp:", "bitcast has no derived gradient");
  CHECK(Values(held_factor.backward(ones_like(x), x)[0]) == Values{3});
}

KILN_ELEMENTWISE_N(2, double_and_root, Value x) { return {2 * x, sqrt(x)}; }
KILN_ELEMENTWISE_N(2, supplied_root, Value x) { return {2 * x, sqrt(x)}; }
KILN_BACKWARD(supplied_root, Value first, Value second, Value x) {
  return 2 * first + 0.5 * second / sqrt(x);
}
KILN_ELEMENTWISE(first_alone, Value x) { return supplied_root(x)[0]; }
KILN_ELEMENTWISE(product_and_root, Value x, Value y) { return x * x * x + sqrt(y); }

DEVICE_TEST("an absent gradient adds nothing at any order") {
  const Tensor x = Tensor::from({0, -4, 9}, f32);
  const Tensor ones = ones_like(x);
  CHECK(Values(double_and_root.backward(ones, nullptr, x)[0]) == Values{2, 2, 2});
  CHECK(Values(supplied_root.backward(ones, nullptr, x)[0]) == Values{2, 2, 2});
  CHECK(Values(first_alone.backward(ones, x)[0]) == Values{2, 2, 2});
  const std::vector<Tensor> second =
      product_and_root.derivative().backward(ones, nullptr, ones, x, x);
  CHECK(Values(second[0]) == Values{0, 48, 243});
  CHECK(Values(second[1]) == Values{0, -24, 54});
  CHECK(Values(second[2]) == Values{0, 0, 0});
}

KILN_ELEMENTWISE(scaled_log, Value a, Value b, int which) {
  return std::array{a * log(b), a * log(b * 2), a * log2(b), a / b * b}[which];
}
KILN_ELEMENTWISE(triple, Value a, Value b, Value c) { return a * b * c; }

DEVICE_TEST("a rule does not overflow or cancel where PyTorch's does not") {
  const Tensor tiny = Tensor::from({1e-39}, f32);
  const Tensor one = ones_like(tiny);
  for (const auto [which, want] : {std::pair{0, 1.0}, {1, 1.0}, {2, std::numbers::log2e}})
    assert_close(scaled_log.only("b").backward(one, tiny, tiny, which)[0], {want});
  CHECK(Values(scaled_log.only("a").backward(one, tiny, tiny, 3)[0]) == Values{1});
  const Tensor huge = Tensor::from({0x1p100}, f32);
  CHECK(Values(triple.only("a").backward(Tensor::from({0x1p-100}, f32), one, huge, huge)[0]) ==
        Values{0x1p100});
  const Tensor second =
      ops::tanh.derivative().only("x").backward(one, one, Tensor::from({-1e-8}, f32))[0];
  assert_close(second, {2e-8}, {{16, 0}});
}

KILN_ELEMENTWISE(softly_scaled, Value x, Scalar beta) { return x * ops::softplus(beta); }
KILN_ELEMENTWISE(cast_to, Value x, DType dtype) { return cast(x, dtype); }

DEVICE_TEST("a formula may be called on scalars alone") {
  const Tensor x = Tensor::from({2}, f32);
  assert_close(softly_scaled.backward(ones_like(x), x, 1)[0], {std::log1p(std::numbers::e)});
}

TEST_CASE("a cast chooses the output's dtype unless it is to the one that is computed in") {
  const Tensor x = Tensor::empty({1}, bf16, Device::meta());
  CHECK(std::array{cast_to(x, f16).dtype(), cast_to(x, f32).dtype(), cast_to(x, f64).dtype()} ==
        std::array{f16, bf16, f64});
}

}  // namespace
}  // namespace kiln::test
