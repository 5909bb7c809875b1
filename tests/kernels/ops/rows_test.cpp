// The operators along an axis, on every way in which rows are shared out. tests/python compares all
// of them with PyTorch.
#include <kiln/operator.h>
#include <kiln/testing.h>

#include <numeric>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

/// Short, aligned, shifted, several to a program, in registers, and in loops.
constexpr std::array lengths{1, 7, 48, 77, 1024, 4099, 60'001};

/// Each element is held to its own size. Where it is a sum or a difference, f32 also errs by a part
/// of the terms, whose sizes `terms` adds up for each element.
void check_close(const Tensor& got, const Values& want, const Values& terms = {}) {
  const Values values = got;
  REQUIRE(values.size() == want.size());
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < want.size(); ++i) {
    const double bound = (got.dtype() == bf16 ? 0x1.1p-8 : 2e-6) * std::abs(want[i]) +
                         (terms.empty() ? 0 : (got.dtype() == bf16 ? 0x1p-14 : 1e-6) * terms[i]);
    if (std::abs(values[i] - want[i]) <= bound || wrong++ != 0) continue;
    FAIL_CHECK("element ", i, " is ", values[i], ", not ", want[i]);
  }
}

DEVICE_TEST("softmax and cross_entropy at any row length") {
  constexpr int rows = 3;
  for (const int n : lengths) {
    const DType dtype = n % 3 == 1 ? bf16 : f32;
    INFO(n, " ", dtype);
    const Tensor x = random_normal({rows, n}, dtype, n);
    const Tensor grad = random_normal({rows, n}, dtype, n + 1);
    const std::vector<std::int64_t> target{n - 1, -100, n / 2};
    const Values xs = x;
    const Values grads = grad;
    Values y(xs.size()), grad_x(xs.size()), pulls(xs.size()), terms(xs.size()), shares(xs.size()),
        losses;
    for (int row = 0, first = 0; row < rows; ++row, first += n) {
      double total = 0, projection = 0, size = 0;
      for (int i = first; i < first + n; ++i) total += std::exp(xs[i]);
      for (int i = first; i < first + n; ++i)
        projection += grads[i] * (y[i] = std::exp(xs[i]) / total);
      for (int i = first; i < first + n; ++i) size += std::abs(grads[i] * y[i]);
      for (int i = first; i < first + n; ++i) {
        grad_x[i] = y[i] * (grads[i] - projection);
        terms[i] = y[i] * (std::abs(grads[i]) + size);
        shares[i] = target[row] < 0 ? 0 : y[i];
        pulls[i] = target[row] < 0 ? 0 : (y[i] - (i - first == target[row] ? 1 : 0)) / 2;
      }
      losses.push_back(target[row] < 0 ? 0 : -std::log(y[first + target[row]]));
    }
    check_close(ops::softmax(x), y);
    check_close(ops::softmax_backward(grad, x), grad_x, terms);
    check_close(ops::cross_entropy(x, Tensor::from(target), -100, ops::Reduction::none), losses);
    check_close(ops::cross_entropy_backward(Tensor::full({}, 1, dtype), x, Tensor::from(target)),
                pulls, shares);
  }
}

DEVICE_TEST("layer_norm at any row length") {
  for (const int n : {3, 48, 1024, 4099, 9001}) {
    const int rows = n == 48 ? 301 : n == 9001 ? 134 : 3;
    INFO(n);
    const Tensor x = random_normal({rows, n}, f32, n);
    const Tensor grad = random_normal({rows, n}, f32, n + 1);
    const ops::Norm norm{random_normal({n}, f32, 1), Tensor::full({n}, 1, f32), 0.5};
    const Values xs = x, grads = grad, weights = *norm.weight;
    Values y(xs.size()), grad_x(xs.size()), grad_weight(n), grad_bias(n), unit(n);
    Values y_terms(xs.size()), x_terms(xs.size()), weight_terms(n), bias_terms(n);
    for (int first = 0; first < rows * n; first += n) {
      const double mean = std::reduce(&xs[first], &xs[first] + n) / n;
      double variance = 0, mean_grad = 0, projection = 0, size = 0;
      for (int i = 0; i < n; ++i) variance += std::pow(xs[first + i] - mean, 2) / n;
      for (int i = 0; i < n; ++i) {
        unit[i] = (xs[first + i] - mean) / std::sqrt(variance + 0.5);
        y[first + i] = unit[i] * weights[i] + 1;
        mean_grad += grads[first + i] * weights[i] / n;
        projection += grads[first + i] * weights[i] * unit[i] / n;
        grad_weight[i] += grads[first + i] * unit[i];
        grad_bias[i] += grads[first + i];
        y_terms[first + i] = (std::abs(unit[i]) + 1) * std::abs(weights[i]) + 1;
        weight_terms[i] += std::abs(grads[first + i]) * (std::abs(unit[i]) + 1);
        bias_terms[i] += std::abs(grads[first + i]);
        size += std::abs(grads[first + i] * weights[i]) * (std::abs(unit[i]) + 1) / n;
      }
      for (int i = 0; i < n; ++i) {
        grad_x[first + i] = (grads[first + i] * weights[i] - mean_grad - unit[i] * projection) /
                            std::sqrt(variance + 0.5);
        x_terms[first + i] =
            std::abs(grads[first + i] * weights[i]) + size * (1 + std::abs(unit[i]));
      }
    }
    check_close(ops::layer_norm(x, norm), y, y_terms);
    const ops::NormGradients gradients = ops::layer_norm_backward(grad, x, norm);
    check_close(gradients.x, grad_x, x_terms);
    check_close(*gradients.weight, grad_weight, weight_terms);
    check_close(*gradients.bias, grad_bias, bias_terms);
  }
}

DEVICE_TEST("the lanes past a row's end do not count") {
  const Values y = ops::layer_norm(Tensor::from({10, 11, 12}, f32), {.eps = 0});
  CHECK(ulp_error(y[0], -std::sqrt(1.5L), f32) <= 2);
  CHECK(Values{y[1], y[2]} == Values{0, -y[0]});
  CHECK(Values(ops::max(Tensor::from({-3, -2, -1}, f32), 0)) == Values{-1});
  CHECK(Values(ops::softmax(Tensor::from({-inf, 3, 3, -inf, -inf, -inf}, f16).reshape({2, 3}))) ==
        Values{0, 0.5, 0.5, nan, nan, nan});
  const auto [normalised, total] =
      ops::add_rms_norm(Tensor::from({1, 2, 3}, bf16), Tensor::from({1, 0, -5}, bf16));
  CHECK(Values(normalised) == Values{1, 1, -1});
  CHECK(Values(total) == Values{2, 2, -2});
}

DEVICE_TEST("layer_norm of equal elements is 0") {
  for (const int n : {768, 70'001}) {
    for (const auto [value, eps] : {std::pair{12345.678, 1e-5}, {7.7, 1e-12}})
      CHECK(Values(ops::layer_norm(Tensor::full({n}, value, f32), {.eps = eps})) == Values(n, 0.0));
  }
}

DEVICE_TEST("cross_entropy takes weights, smoothing, probabilities and a dtype") {
  // Equal logits give each of the four classes the loss log 4.
  const Tensor x = Tensor::zeros({2, 4}, bf16);
  const Tensor target = Tensor::from({3, -100}, i32);
  const ops::CrossEntropyOptions options{.reduction = ops::Reduction::sum,
                                         .weight = Tensor::from({1, 1, 2, 4}, f32),
                                         .label_smoothing = 0.5,
                                         .dtype = f32};
  const Tensor loss = ops::cross_entropy(x, target, options);
  CHECK(loss.dtype() == f32);
  CHECK(loss.item<double>() == doctest::Approx(3 * std::log(4.0)));
  CHECK(Values(ops::cross_entropy_backward(Tensor::full({}, 8, f32), x, target, options)) ==
        Values{5, 5, 4, -14, 0, 0, 0, 0});
  const Tensor shares = Tensor::full({2, 4}, 0.25, f32);
  CHECK(ops::cross_entropy(x, shares, {.z_loss = 1, .dtype = f32}).item<double>() ==
        doctest::Approx(std::log(4.0) * (1 + std::log(4.0))));
}

DEVICE_TEST("a call of the cross_entropy operator may end at its reduction") {
  const std::vector all = registered_operators();
  const Operator loss = (*std::ranges::find(all, "cross_entropy", [](const auto* found) {
                          return found->describe().name;
                        }))->describe();
  const Tensor x = Tensor::zeros({1, 2}, f64);
  const Tensor target = Tensor::from({1}, i64);
  const Tensor value = loss.run({std::array<Argument, 4>{x, target, -100, ops::Reduction::sum}})[0];
  CHECK(value.item<double>() == doctest::Approx(std::log(2.0)));
  const Tensor one = Tensor::full({}, 1, f64);
  const std::array<Argument, 5> arguments{one, x, target, -100, ops::Reduction::mean};
  CHECK(Values(loss.run({arguments, /*order=*/1})[0]) == Values{0.5, -0.5});
}

DEVICE_TEST("an operator's backward of any order takes absent tensors") {
  const auto is_norm = [](const RegisteredOperator* found) {
    return found->describe().name == "rms_norm";
  };
  const std::vector all = registered_operators();
  const Operator norm = (*std::ranges::find_if(all, is_norm))->describe();
  const Tensor x = Tensor::from({3, 4}, f64);
  const Tensor first = Tensor::from({1, 0}, f64);
  const std::vector<Tensor> got =
      norm.run({std::array<Argument, 7>{first, nullptr, first, x, 1, nullptr, 0.0}, /*order=*/2});
  REQUIRE(got.size() == 2);
  // The first output is √2 x₀ / ‖x‖.
  const double root = std::sqrt(2.0);
  testing::assert_close(got[0], {root * 16 / 125, root * -12 / 125});
  testing::assert_close(got[1], {root * -144 / 3125, root * 8 / 3125});
}

TEST_CASE("a result has its input's layout where PyTorch's does") {
  const Tensor x = Tensor::empty({2, 4, 6, 8}, f32, Device::meta()).permute({0, 3, 1, 2});
  const Tensor table = Tensor::empty({3}, f32, Device::meta());
  for (const Tensor& y : {ops::rms_norm(x), ops::add_rms_norm(x, x)[1], ops::group_norm(x, 2),
                          ops::dropout(x, 0.5, 1), ops::rotary_embedding(x, table, table),
                          ops::rms_norm_backward(x, x).x})
    CHECK(y.strides() == x.strides());
  CHECK(ops::softmax(x).is_contiguous());
  CHECK(ops::layer_norm(x).is_contiguous());
}

DEVICE_TEST("quantise maps each largest magnitude to the dtype's, and keeps zeros") {
  const Tensor x = Tensor::from({254, -1, 3, 5, 0, 0, 0, 0}, f16).reshape({2, 4});
  const auto [integers, scales] = ops::quantise(x, 0, i8);
  CHECK(Values(integers) == Values{127, 0, 2, 2, 0, 0, 0, 0});
  CHECK(Values(scales) == Values{2, 0x1p-126});
  CHECK(Values(ops::quantise(x, 2)[0]) == Values{448, -1.75, 256, 448, 0, 0, 0, 0});
  CHECK_ERROR(ops::quantise(x, 0, f16), "f8e4m3, f8e5m2 or i8");
  CHECK_ERROR(ops::quantise(x, 3), "group size 3");
}

DEVICE_TEST("sum and max along each axis") {
  const Tensor x = Tensor::from({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 127}, i8).reshape({2, 3, 2});
  CHECK(Values(ops::sum(x, 1)) == Values{9, 12, 27, 145});
  CHECK(Values(ops::max(x.transpose(0, 2), -1, true)) == Values{7, 9, 11, 8, 10, 127});
  CHECK(Values(ops::sum(Tensor::full({100'003}, 1, f32), 0)) == Values{100'003});
  CHECK(Values(ops::sum(Tensor::empty({0, 2}, f32), 0)) == Values{0, 0});
  CHECK(Values(ops::max_backward(Tensor::full({}, 1, f32), Tensor::from({2, 1, 2}, f32), 0)) ==
        Values{0.5, 0, 0.5});
}

GPU_TEST("row sums past 2^31 elements") {
  const Tensor x = Tensor::zeros({524289, 4096}, i8);
  x.slice(0, 524288, 524289).fill(1);
  Values want(524289, 0.0);
  want.back() = 4096;
  CHECK(Values(ops::sum(x, 1)) == want);
}

DEVICE_TEST("dropout keeps the elements that Philox says, in any layout") {
  const Tensor x = Tensor::full({3, 1001}, 3, f16);
  std::vector<std::int64_t> indices(x.numel());
  std::iota(indices.begin(), indices.end(), 0);
  const auto by_hand = [](const std::vector<Value>& index) {
    const auto [a, b, c, d] = randint4x(42, index[0] / 4);
    const Value word = index[0] % 4;
    return where(where(word == 0, a, where(word == 1, b, where(word == 2, c, d))) >= 1U << 30, 4,
                 0);
  };
  const Values want = apply(by_hand, {Tensor::from(indices)}, f32);
  CHECK(Values(ops::dropout(x, 0.25, 42)) == want);
  CHECK(Values(ops::dropout(x.reshape({1001, 3}).transpose(0, 1), 0.25,
                            Tensor::full({}, 42, i64))) == want);
  CHECK(Values(ops::dropout(x, 1, 42)) == Values(x.numel(), 0.0));
}

DEVICE_TEST("a rotary embedding and its backward") {
  const Tensor x = Tensor::from({1, 2, 3, 4}, f16);
  const Tensor cos = Tensor::from({0, 1}, f32);
  const Tensor sin = Tensor::from({1, 0}, f32);
  CHECK(Values(ops::rotary_embedding(x, cos, sin)) == Values{-3, 2, 1, 4});
  const Tensor y = ops::rotary_embedding(x, cos, sin, ops::Split::interleaved);
  CHECK(Values(y) == Values{-2, 1, 3, 4});
  CHECK(Values(ops::rotary_embedding_backward(y, cos, sin, ops::Split::interleaved)) == Values(x));
}

}  // namespace
}  // namespace kiln::test
