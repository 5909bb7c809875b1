#include <kiln/operator.h>

#include "tests/support/products.h"

namespace kiln::test {
namespace {

using ops::linear;
using ops::matmul;

KILN_ELEMENTWISE(plus, Value product, Value x) { return product + x; }
KILN_ELEMENTWISE(minus, Value product, Value x) { return product - x; }
KILN_ELEMENTWISE(times, Value product, Value x) { return product * x; }
KILN_ELEMENTWISE(over, Value product, Value x) { return product / (2 + abs(x)); }
KILN_ELEMENTWISE_N(3, chain, Value product, Value row, Scalar factor, Value column, Value whole,
                   bool negate) {
  const Value gated = sigmoid(product + row) * column * factor + whole;
  return {product, negate ? -gated : gated, product > row};
}
KILN_DEFAULTS(chain, false);

Tensor factor(const Shape& shape, DType dtype, unsigned seed, std::int64_t depth,
              bool transposed = false) {
  if (!transposed) return random_factor(shape, dtype, seed, depth);
  return random_factor({shape[1], shape[0]}, dtype, seed, depth).transpose(0, 1);
}

/// Emulated tensor cores take seconds for what a GPU is given.
std::vector<std::array<int, 3>> sizes() {
  if (default_device().is_gpu())
    return {{512, 512, 512}, {1024, 1024, 1024}, {1024, 256, 512}, {333, 517, 259}};
  return {{77, 91, 45}};
}

COMPILED_TEST("each operation is an epilogue") {
  for (const auto [m, n, k] : sizes()) {
    const Tensor a = factor({m, k}, f16, 1, k);
    const Tensor b = factor({k, n}, f16, 2, k);
    const Tensor x = random_normal({m, n}, f16, 3, 1);
    const Values product = product_of(a, b);
    const Values further(x);
    const auto check = [&](const char* name, const Tensor& got,
                           double (*function)(double, double)) {
      INFO(std::string(name), " at ", m, " ", n, " ", k);
      Values want = product;
      std::ranges::transform(product, further, want.begin(), function);
      CHECK(got.dtype() == f16);
      check_close(got, want, 1e-4);
    };
    check("add", matmul(a, b, plus, x), [](double p, double y) { return p + y; });
    check("sub", matmul(a, b, minus, x), [](double p, double y) { return p - y; });
    check("mul", matmul(a, b, times, x), [](double p, double y) { return p * y; });
    check("div", matmul(a, b, over, x), [](double p, double y) { return p / (2 + std::abs(y)); });
    check("relu", matmul(a, b, ops::relu), [](double p, double) { return std::max(p, 0.0); });
    check("tanh", matmul(a, b, ops::tanh), [](double p, double) { return std::tanh(p); });
    check("sigmoid", matmul(a, b, ops::sigmoid),
          [](double p, double) { return 1 / (1 + std::exp(-p)); });
    check("exp", matmul(a, b, ops::exp), [](double p, double) { return std::exp(p); });
  }
}

COMPILED_TEST("a deep product is split along K, and its epilogue sees the whole sum") {
  for (const auto [dtype, m, n, k] :
       {std::tuple(f32, 3, 61, 33'001), {bf16, 1, 1000, 4200}, {i8, 70, 72, 60'000}}) {
    if (dtype != f32 && !default_device().is_gpu()) continue;
    INFO(dtype);
    const Tensor a = factor({m, k}, dtype, 1, k);
    const Tensor b = factor({k, n}, dtype, 2, k, /*transposed=*/true);
    const Tensor total = Tensor::full({m, n}, 3, dtype.is_float() ? f32 : i32);
    matmul.into(total)(a, b, times, total);
    Values want = product_of(a, b);
    for (double& value : want) value *= 3;
    check_close(total, want, 3 * slack_of(dtype));
  }
}

DEVICE_TEST("an epilogue chains, broadcasts, mixes dtypes and has several outputs") {
  for (const auto [m, n, k] : sizes()) {
    INFO(m, " ", n, " ", k);
    const Tensor a = factor({m, k}, bf16, 1, k);
    const Tensor b = factor({k, n}, bf16, 2, k);
    const Tensor row = random_normal({n}, f32, 3, 1);
    const Tensor column = random_normal({m, 1}, f16, 4, 1);
    const Tensor whole = factor({m, n}, i8, 5, 0, /*transposed=*/true);
    const Tensor raw = Tensor::empty({m, n}, bf16);
    const Tensor gated = Tensor::empty({m, n}, f32);
    const Tensor above = Tensor::empty({m, n}, boolean);
    matmul.into(raw, gated, above)(a, b, chain, row, 0.5, column, whole, true);

    const Values product = product_of(a, b);
    const Values rows(row), columns(column), wholes(whole), flags(above);
    Values want = product;
    int wrong_flags = 0;
    for (std::size_t i = 0; i < want.size(); ++i) {
      want[i] = -(columns[i / n] * 0.5 / (1 + std::exp(-product[i] - rows[i % n])) + wholes[i]);
      const double margin = product[i] - rows[i % n];
      wrong_flags += std::abs(margin) > 1e-4 && (margin > 0) != (flags[i] != 0) ? 1 : 0;
    }
    check_close(raw, product, slack_of(bf16));
    check_close(gated, want, slack_of(bf16));
    CHECK(wrong_flags == 0);
  }
}

COMPILED_TEST("matmul takes any size, and either operand transposed") {
  for (const auto [m, n, k] : {std::array{1, 1, 1},
                               {130, 72, 200},
                               {64, 64, 64},
                               {5, 301, 131},
                               {200, 1, 48},
                               {3, 4, 0},
                               {0, 4, 3},
                               {3, 0, 3}}) {
    for (const int flips : {0, 1, 2, 3}) {
      INFO(m, " ", n, " ", k, " flips ", flips);
      const Tensor a = factor({m, k}, f16, 1, k, flips % 2 != 0);
      const Tensor b = factor({k, n}, f16, 2, k, flips / 2 != 0);
      const Tensor c = matmul(a, b);
      CHECK(c.shape() == Shape{m, n});
      check_close(c, product_of(a, b), slack_of(f16));
    }
  }
  CHECK(Values(matmul(Tensor::empty({1, 0}, f16), Tensor::empty({0, 2}, f16),
                      Tensor::from({3, 4}, f16))) == Values{3, 4});
}

COMPILED_TEST("matmul takes every kind of dtype") {
  const auto check = [](DType left, DType right, DType result,
                        Precision precision = Precision::ieee) {
    INFO(left, " ", right);
    const Tensor a = factor({70, 160}, left, 1, 160);
    const Tensor b = factor({160, 48}, right, 2, 160);
    const Tensor c = matmul.precision(precision)(a, b);
    CHECK(c.dtype() == result);
    check_close(c, product_of(a, b), slack_of(left, precision));
  };
  check(f32, f32, f32);
  check(f32, f32, f32, Precision::tf32);
  check(f64, f64, f64);
  check(i8, i8, i32);
  check(u8, i8, i32);
  check(f8e4m3, f8e5m2, bf16);
  check(f16, f32, f32);
}

DEVICE_TEST("batches broadcast, and a vector loses its dimension") {
  const auto check = [](const Tensor& a, const Tensor& b, const Shape& batches) {
    INFO(a.shape(), " ", b.shape());
    const auto matrices = [&](const Tensor& x) {
      std::vector<std::int64_t> extents(batches.begin(), batches.end());
      extents.insert(extents.end(), {x.size(-2), x.size(-1)});
      return x.broadcast_to(extents).clone().reshape({-1, x.size(-2), x.size(-1)});
    };
    Values want;
    for (int i = 0; i < batches.numel(); ++i)
      std::ranges::copy(product_of(matrices(a).slice(0, i, i + 1), matrices(b).slice(0, i, i + 1)),
                        std::back_inserter(want));
    check_close(matmul(a, b), want, slack_of(f16));
  };
  const auto random = [](const Shape& shape) {
    return random_factor(shape, f16, shape.numel(), 16);
  };
  check(random({3, 5, 16}), random({3, 16, 8}), {3});
  check(random({2, 3, 5, 16}), random({16, 8}), {2, 3});
  check(random({4, 1, 16}), random({16, 8}), {4});
  check(random({2, 1, 5, 16}), random({3, 16, 8}), {2, 3});
  check(random({2, 5, 3, 16}).transpose(1, 2), random({2, 3, 16, 8}), {2, 3});
  check(random({2, 1, 2, 5, 16}), random({3, 1, 16, 8}), {2, 3, 2});

  const Tensor vector = Tensor::from({1, 2}, f32);
  const Tensor matrices = Tensor::from({1, 2, 3, 4, 5, 6, 7, 8}, f32).reshape({2, 2, 2});
  CHECK(matmul(vector, vector).shape() == Shape{});
  CHECK(Values(matmul(vector, vector)) == Values{5});
  CHECK(Values(matmul(vector, matrices, vector)) == Values{8, 12, 20, 24});
  CHECK(Values(matmul(matrices, vector)) == Values{5, 11, 17, 23});
  CHECK(Values(linear(vector, matrices.slice(0, 0, 1).reshape({2, 2}), vector)) == Values{6, 13});
}

DEVICE_TEST("an epilogue may read the operands, and write over its own tensor") {
  const Tensor a = factor({72, 72}, f16, 1, 72);
  const Values product = product_of(a, a);
  Values want(a);
  std::ranges::transform(product, want, want.begin(), std::plus());
  check_close(matmul(a, a, plus, a), want, slack_of(f16));
  for (const Tensor& sum : {a.clone(), a.transpose(0, 1).clone().transpose(0, 1)}) {
    matmul.into(sum)(a, a, plus, sum);
    check_close(sum, want, slack_of(f16));
  }
}

DEVICE_TEST("the product reaches the epilogue before it is rounded") {
  const Tensor a = Tensor::from({2048, 1}, f16).reshape({1, 2});
  const Tensor b = Tensor::full({2, 1}, 1, f16);
  CHECK(Values(matmul(a, b)) == Values{2048});
  CHECK(Values(matmul(a, b, minus, Tensor::full({}, 2048, f16))) == Values{1});
  CHECK(Values(matmul.dtype(f32)(a, b)) == Values{2049});
}

DEVICE_TEST("a product has a backward") {
  const Tensor x = Tensor::from({1, 2, 3, 4}, f32).reshape({2, 1, 2});
  const Tensor weight = Tensor::from({1, 0, 0, -1, 2, 1}, f32).reshape({3, 2});
  const Tensor bias = Tensor::from({0, 3, -5}, f32);
  const Tensor grad = Tensor::from({1, 2, 3, 4, 5, 6}, f32).reshape({2, 1, 3});
  // The sums are [1, 1, -1] and [3, -1, 5].
  const std::vector<Tensor> fused = linear.backward({grad}, x, weight, ops::bias_relu, bias);
  CHECK(Values(fused[0]) == Values{1, -2, 16, 6});
  CHECK(Values(fused[1]) == Values{13, 18, 2, 4, 18, 24});
  CHECK(Values(fused[2]) == Values{5, 2, 6});
  CHECK(Values(linear.backward(grad, x, weight, bias)[2]) == Values{5, 7, 9});
}

KILN_ELEMENTWISE(scalar_first, Scalar factor, Value x) { return factor * x; }
KILN_ELEMENTWISE(crowded, Value p, Value a, Value b, Value c, Value d, Value e, Value f, Value g,
                 Value h) {
  return p + a + b + c + d + e + f + g + h;
}

TEST_CASE("matmul names what is wrong") {
  const Tensor a = Tensor::zeros({2, 3}, f32);
  const Tensor square = Tensor::zeros({3, 3}, f32);
  CHECK_ERROR(matmul(a, a),
              "matmul: 'a' is [2, 3] and 'b' is [2, 3], so they differ in K: 3 and 2");
  CHECK_ERROR(linear(a, a.transpose(0, 1)), "linear: 'x' is [2, 3] and 'weight' is [3, 2]");
  CHECK_ERROR(matmul(Tensor::zeros({2, 3, 3}, f32), Tensor::zeros({4, 3, 3}, f32)),
              "do not broadcast");
  CHECK_ERROR(matmul(Tensor::zeros({}, f32), a), "'a' has 0 dimensions");
  CHECK_ERROR(matmul(a, Tensor::zeros({3, 3}, boolean)), "'b' is boolean");
  CHECK_ERROR(matmul(a, square.to(Device::interpreter())), "'b' is on interpreter");
  CHECK_ERROR(matmul(a, square, plus, square), "'x' has the shape [3, 3]", "[2, 3]");
  CHECK_ERROR(matmul(a, square, plus, Tensor::zeros({4, 2, 3}, f32)),
              "broadcast to [4, 2, 3], but the product is [2, 3]");
  CHECK_ERROR(matmul(a, square, plus), "plus(Value product, Value x) takes 2 arguments");
  CHECK_ERROR(matmul.into(a)(a, square), "'into' overlaps an operand");
  CHECK_ERROR(matmul(a, square, scalar_first, a), "its first parameter must be a Value");
  CHECK_ERROR(matmul(a, square, crowded, a, a, a, a, a, a, a, a), "crowded cannot be an epilogue");
  CHECK_ERROR(matmul.backward(square, a, square), "'grad' has the shape [3, 3]");
}

TEST_CASE("a formula's product is found by name") {
  CHECK(find_kernel("relu.matmul").definition().parameters[2].name == "out");
}

}  // namespace
}  // namespace kiln::test
