// Random numbers in formulas, and the index of an element, on which they depend.
#include <numeric>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

KILN_ELEMENTWISE(numbered, Value x, Value y) { return element_index(x) + cast(x + y, i64); }
KILN_FORMULA(numbered_in_rows, Value x) { return element_index(x) + cast(kiln::max(x), i64); }
KILN_FORMULA(sum_of_numbers, Value x) { return kiln::sum(element_index(x)); }
KILN_ELEMENTWISE_N(3, drawn, Value x, Index seed) {
  return {randint_like(x, seed), rand_like(x, seed), randn_like(x, seed)};
}
KILN_ELEMENTWISE(narrowed, Value x, Index seed, DType dtype) {
  return round_stochastic(x, dtype, seed);
}
KILN_FORMULA(dropped_and_normalised, Value x, Index seed) {
  return ops::formulas::rms_norm(ops::formulas::dropout(x, 0.25, seed));
}

Values counting(std::int64_t count) {
  Values values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

double mean_of(const Values& values, const std::function<double(double)>& function) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(), function) /
         static_cast<double>(values.size());
}

DEVICE_TEST("element_index counts in row-major order, whatever the layout") {
  const Tensor zeros = Tensor::zeros({6, 70, 131}, f32);
  const Tensor one = Tensor::zeros({}, f32);
  for (const Tensor& x :
       {zeros, zeros.transpose(0, 2), zeros.transpose(1, 2), zeros.slice(2, 1, 130, 3),
        zeros.reshape({-1}).slice(0, 3, 5000), zeros.slice(1, 0, 0), one}) {
    INFO(x.shape().to_string(), " with strides ", x.strides().to_string());
    CHECK(Values(numbered(x, one)) == counting(x.numel()));
    CHECK(Values(numbered(x, x.clone())) == counting(x.numel()));
    if (x.numel() <= 1) continue;
    CHECK(Values(numbered_in_rows(x)) == counting(x.numel()));
    CHECK(Values(numbered_in_rows.over(0)(x)) == counting(x.numel()));
  }
  CHECK(Values(numbered(Tensor::zeros({3, 1}, f32), Tensor::zeros({4}, f32))) == counting(12));
  CHECK(Values(sum_of_numbers(Tensor::zeros({2, 3}, f32))) == Values{3, 12});
  CHECK(Values(sum_of_numbers(Tensor::zeros({100'001}, f32))) == Values{5'000'050'000});

  // These dimensions do not merge, so the call takes several launches.
  const Tensor many = Tensor::zeros({2, 3, 2, 3, 2, 3, 2}, f32);
  const Tensor turned = many.transpose(0, 6).transpose(1, 5).transpose(2, 4);
  CHECK(Values(numbered(many, turned)) == counting(many.numel()));
}

DEVICE_TEST("a formula's random bits are Philox's, and its floats have their distributions") {
  const Tensor index = Tensor::arange(50'001);
  const auto [bits, uniform, normal] = drawn(Tensor::zeros(index.shape(), f32), 11);
  const auto word = [](const std::vector<Value>& v) {
    const auto [a, b, c, d] = randint4x(11, v[0] / 4);
    return where(v[0] % 4 == 0, a, where(v[0] % 4 == 1, b, where(v[0] % 4 == 2, c, d)));
  };
  CHECK(bits_of(bits) == bits_of(apply(word, {index}, u32)));
  CHECK(std::abs(mean_of(uniform, std::identity()) - 0.5) < 0.005);
  CHECK(std::abs(mean_of(normal, std::identity())) < 0.015);
  CHECK(std::abs(mean_of(normal, [](double x) { return x * x; }) - 1) < 0.025);
  CHECK(std::abs(mean_of(normal, [](double x) { return std::abs(x) > 2; }) - 0.0455) < 0.004);
  const Values neighbours = ops::relu_mul(normal.slice(0, 0, 50'000), normal.slice(0, 1, 50'001));
  CHECK(std::abs(mean_of(neighbours, std::identity())) < 0.012);
}

DEVICE_TEST("round_stochastic takes one of the two neighbours, without bias") {
  constexpr int draws = 1 << 14;
  for (const DType dtype : {bf16, f16, f8e4m3, f8e5m2}) {
    for (const DType wide : {f32, f64}) {
      // Between subnormals, at the end of a binade and within one.
      for (const std::uint64_t code :
           {std::uint64_t{0}, Number(2).encode(dtype) - 1, Number(-3).encode(dtype)}) {
        const double near = Number::decode(code, dtype).to_double();
        const double far = Number::decode(code + 1, dtype).to_double();
        const Tensor x = Tensor::full({draws}, near + (far - near) * 0.3125, wide);
        const Tensor rounded = narrowed(x, 5, dtype);
        const Values got = rounded;
        INFO(dtype.name(), " from ", wide.name(), " near ", near);
        CHECK(rounded.dtype() == dtype);
        CHECK(std::ranges::count(got, near) + std::ranges::count(got, far) == draws);
        CHECK(std::abs(mean_of(got, [&](double y) { return y == far; }) - 0.3125) < 0.015);
      }
    }
    const Tensor kept = Tensor::from(Values{0, -0.0, 1.5, -448, inf, -inf, nan}, f32);
    CHECK(Values(narrowed(kept, 5, dtype)) == Values(kept.to(dtype)));
  }
}

DEVICE_TEST("round_stochastic depends on the seed and the place alone, and passes its gradient") {
  const Tensor x = random_normal({65, 33}, f32, 1);
  const Values first = narrowed(x, 7, bf16);
  CHECK(Values(narrowed(x.transpose(0, 1).clone().transpose(0, 1), 7, bf16)) == first);
  CHECK(Values(narrowed(x.reshape({-1}), 7, bf16)) == first);
  CHECK(Values(narrowed(x.to(Device::interpreter()), 7, bf16)) == first);
  CHECK_FALSE(Values(narrowed(x, 8, bf16)) == first);
  const auto in_kernel = [](const std::vector<Value>& v) {
    return round_stochastic(v[0], bf16, 7, v[1]);
  };
  CHECK(Values(apply(in_kernel, {x.reshape({-1}), Tensor::arange(x.numel())}, bf16)) == first);
  CHECK(Values(narrowed.backward(x, x, 7, bf16)[0]) == Values(x));
}

KILN_FORMULA_N(2, narrowed_extremes, Value x) {
  return {round_stochastic(kiln::max(x), bf16, 7),
          round_stochastic(kiln::max(x, Groups{4}), bf16, 7)};
}

DEVICE_TEST("round_stochastic draws once for a row or a group, as for its first element") {
  const Tensor x = Tensor::full({50, 8}, 1 + 0x1p-8, f32);
  const Tensor each = narrowed(x, 7, bf16);
  const auto [rows, groups] = narrowed_extremes(x);
  CHECK(Values(rows) == Values(each.slice(1, 0, 1)));
  CHECK(Values(groups) == Values(each.slice(1, 0, 8, 4)));
}

DEVICE_TEST("dropout fuses into a formula, whose backward has the same mask") {
  const Tensor x = random_normal({9, 100}, f32, 2);
  const Tensor dropped = ops::dropout(x, 0.25, 3);
  CHECK(Values(dropped_and_normalised(x, 3)) == Values(ops::formulas::rms_norm(dropped)));
  const Values gradient =
      dropped_and_normalised.backward(random_normal(x.shape(), f32, 4), x, 3)[0];
  CHECK(std::ranges::equal(gradient, Values(dropped),
                           [](double a, double b) { return (a == 0) == (b == 0); }));
}

TEST_CASE("where no element has an index, asking for one is an error that has the remedy") {
  const Tensor x = Tensor::zeros({16, 16}, f32);
  CHECK_ERROR(apply([](const auto& v) { return rand_like(v[0], 1); }, {x}, f32), "random_test.cpp",
              "functions that take offsets");
  CHECK_ERROR(ops::matmul(x, x, ops::formulas::dropout, 0.5, 1), "cannot be the epilogue");
  CHECK_ERROR(narrowed(x, 1, i8), "rounds to a float, not to i8");
}

}  // namespace
}  // namespace kiln::test
