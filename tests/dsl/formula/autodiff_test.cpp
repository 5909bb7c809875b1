#include <kiln/testing.h>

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

}  // namespace
}  // namespace kiln::test
