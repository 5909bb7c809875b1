// What the reductions of a formula mean, and what a call that reduces refuses.
#include <kiln/testing.h>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using testing::assert_close;

Tensor matrix(std::initializer_list<Number> values, std::int64_t rows, DType dtype = f32) {
  return Tensor::from(values, dtype).reshape({rows, -1});
}

KILN_FORMULA_N(8, statistics, Value x) {
  return {sum(x), mean(x), variance(x), max(x), min(x), argmax(x), argmin(x), logsumexp(x)};
}
KILN_FORMULA_N(4, group_statistics, Value x, int GROUP) {
  return {sum(x, Groups{GROUP}), variance(x, Groups{GROUP}), argmax(x, Groups{GROUP}),
          logsumexp(x, Groups{GROUP})};
}
KILN_FORMULA(total, Value x) { return sum(x); }
KILN_FORMULA(centre, Value x) { return x - mean(x); }
KILN_FORMULA_N(3, of_nothing, Value x) { return {sum(x), mean(x), logsumexp(x)}; }

DEVICE_TEST("each reduction gives its value, shape and dtype") {
  const auto all = statistics(matrix({1, 5, 5, -3, 2, NAN, NAN, 2}, 2, bf16));
  const std::array<Values, 8> want{
      {{8, nan}, {2, nan}, {11, nan}, {5, nan}, {-3, nan}, {1, 1}, {3, 1}, {5.6875, nan}}};
  for (std::size_t i = 0; i < all.size(); ++i) {
    INFO("output ", i);
    CHECK(Values(all[i]) == want[i]);
    CHECK(all[i].shape() == Shape{2, 1});
    CHECK(all[i].dtype() == (i == 5 || i == 6 ? i64 : bf16));
  }
  const auto integers = statistics(Tensor::from({127, 127, -2, 0}, i8));
  CHECK(Values(integers[0]) == Values{252});
  CHECK(Values(integers[1]) == Values{63});
  CHECK(std::array{integers[0].dtype(), integers[1].dtype(), integers[3].dtype()} ==
        std::array{i64, f32, i8});
}

DEVICE_TEST("infinities and equal elements are exact in registers, in loops and in parts") {
  for (const auto [rows, length] : {std::array{3, 768}, {3, 70'001}, {140, 60'000}}) {
    if (rows > 100 && !default_device().is_gpu()) continue;
    INFO(length);
    const Tensor x = Tensor::full({rows, length}, 12345.678, f32);
    x.slice(0, 1, 3).fill(-inf);
    x.slice(0, 2, 3).slice(1, length - 2, length).assign(Tensor::full({}, 3, f32));
    const auto all = statistics(x);
    const auto top = [&](int output) { return Values(all[output].slice(0, 0, 3)); };
    CHECK(top(1)[0] == 12345.678F);
    CHECK(top(2)[0] == 0);
    CHECK(top(3) == Values{12345.678F, -inf, 3});
    CHECK(top(5) == Values{0, 0, length - 2.0});
    CHECK(top(7)[1] == -inf);
    CHECK(ulp_error(top(7)[2], 3 + std::log(2.0L), f32) <= 2);
  }
}

DEVICE_TEST("over chooses any dimensions") {
  const Tensor x = Tensor::from({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, f32).reshape({2, 3, 2});
  CHECK(Values(total.over(1)(x)) == Values{9, 12, 27, 30});
  CHECK(Values(total.over(-1, 0)(x)) == Values{18, 26, 34});
  CHECK(total.over(-1, 0)(x).shape() == Shape{1, 3, 1});
  CHECK(Values(total.over()(x)) == Values{78});
  CHECK(Values(total(Tensor::full({}, 3, f32))) == Values{3});
  // A position counts in row-major order, however the dimensions lie or are named.
  CHECK(Values(statistics.over(2, 1)(x.transpose(1, 2).slice(2, 0, 2))[5]) == Values{3, 3});
  CHECK_ERROR(total.over(3)(x), "total", "no dimension 3", "-3 to 2");
  CHECK_ERROR(total.over(2, -1)(x), "dimension 2 twice");
  CHECK_ERROR(ops::relu.over(0)(x), "relu", "elementwise");
}

DEVICE_TEST("an empty row has PyTorch's results") {
  const Tensor x = Tensor::empty({2, 0}, f32);
  const auto [sums, means, logs] = of_nothing(x);
  CHECK(Values(sums) == Values{0, 0});
  CHECK(Values(means) == Values{nan, nan});
  CHECK(Values(logs) == Values{-inf, -inf});
  CHECK(ops::formulas::softmax(x).shape() == x.shape());
  CHECK(statistics.over(0)(x)[3].shape() == Shape{1, 0});
  CHECK_ERROR(statistics(x), "[2, 0]", "empty", "no max");
}

KILN_FORMULA_N(2, two_levels, Value x, int INNER, int OUTER) {
  return {max(x, Groups{INNER}) / max(x), sum(x, Groups{OUTER})};
}
KILN_FORMULA(rescale, Value q, Value scale, int GROUP) { return q * max(scale, Groups{GROUP}); }

DEVICE_TEST("groups of any size have an entry each") {
  const Tensor x = matrix({1, 2, 3, 6, 5, 4, 0, 0, 0, 8, 2, 2}, 2);
  const auto [sums, variances, places, logs] = group_statistics(x, 3);
  CHECK(sums.shape() == Shape{2, 2});
  CHECK(Values(sums) == Values{6, 15, 0, 12});
  assert_close(variances, {2.0 / 3, 2.0 / 3, 0, 8});
  CHECK(Values(places) == Values{2, 0, 0, 0});
  CHECK(Values(group_statistics(x, 1)[0]) == Values(x));
  CHECK(Values(group_statistics.over(0)(x, 2)[0]) == Values{1, 2, 3, 14, 7, 6});
  CHECK(group_statistics.over(0, 1)(x, 12)[0].shape() == Shape{1, 1});
  const auto [shares, totals] = two_levels.over(0, 1)(x, 3, 6);
  CHECK(Values(shares) == Values{0.375, 0.75, 0, 1});
  CHECK(Values(totals) == Values{21, 12});
  CHECK(Values(rescale(x, matrix({1, -1, 0, 2}, 2), 3)) ==
        Values{1, 2, 3, -6, -5, -4, 0, 0, 0, 16, 4, 4});

  CHECK_ERROR(group_statistics(x, 4), "group size 4", "length, 6");
  CHECK_ERROR(group_statistics.over(0, 1)(x, 4), "groups of 4", "[2, 6]", "reshape");
  CHECK_ERROR(group_statistics(x, 0), "reductions_test.cpp:", "must be positive");
  CHECK_ERROR(two_levels(x, 2, 3), "groups of 2 and of 3");
  CHECK_ERROR(rescale(x, Tensor::zeros({2, 3}, f32), 3), "'scale'", "[2, 3]", "each group");
  CHECK_ERROR(rescale(x, Tensor::zeros({2}, f32), 3), "'scale'", "[2]");
  CHECK_ERROR(two_levels(Tensor::zeros({1 << 15}, f32), 2, 1 << 15), "at most 16384");
}

KILN_FORMULA_N(2, shifted, Value x, std::optional<Value> shift) {
  return {shift ? sum(x) * *shift : sum(x), x};
}

DEVICE_TEST("a tensor may be absent, or be given a number") {
  const Tensor x = matrix({1, 2, 3, 4}, 2, f16);
  const Tensor each_row = matrix({1, -1}, 2, f16);
  CHECK(Values(shifted(x, nullptr)[0]) == Values{3, 7});
  CHECK(Values(shifted(x, each_row)[0]) == Values{3, -7});
  CHECK(Values(shifted(x, x)[0]) == Values{3, 6, 21, 28});
  CHECK(Values(shifted(x, 0.5)[0]) == Values{1.5, 3.5});
  CHECK(shifted(x, 0.5)[0].dtype() == f16);
  CHECK(ops::js_divergence(x, -1).shape() == Shape{2, 1});
  CHECK_ERROR(ops::js_divergence(x, -1, 2), "beta must lie");
  CHECK(Values(ops::silu_mul(40, x)) == Values{40, 80, 120, 160});

  const std::vector<Tensor> gradients = shifted.backward(each_row, nullptr, x, 2);
  REQUIRE(gradients.size() == 1);
  CHECK(Values(gradients[0]) == Values{2, 2, -2, -2});
  CHECK(Values(shifted.only("shift").backward(each_row, x, x, each_row)[0]) == Values{3, -7});
  CHECK_ERROR(shifted.only("shift").backward(each_row, x, x, nullptr), "'shift'", "no gradient");
  CHECK_ERROR(shifted.backward(x, x, x, nullptr), "'grad0'", "one for each row");
  CHECK_ERROR(shifted(nullptr, x), "'x'", "cannot be absent");
  CHECK_ERROR(shifted(1, 2), "needs at least one");
  CHECK(find_kernel("shifted.backward.numbers8.rows").name() == "shifted.backward.numbers8.rows");
}

DEVICE_TEST("only an output that varies per element may be an input") {
  const Tensor x = matrix({1, 3, 4, 8}, 2);
  CHECK(Values(centre.into(x)(x)) == Values{-1, 1, -2, 2});
  const Tensor each_row = matrix({1, -1}, 2);
  CHECK_ERROR(shifted.into(each_row, x)(x, each_row), "overlaps 'shift'", "reduced output");
  CHECK_ERROR(total.into(x)(x), "[2, 1]", "[2, 2]");
}

KILN_FORMULA(iterated_root, Value x, Index steps) {
  const Value square = mean(x);
  Var root = square;
  for ([[maybe_unused]] const Value i : range(0, steps)) root = 0.5 * (root + square / root);
  return root;
}
KILN_FORMULA(reduces_in_loop, Value x, Index steps) {
  Var y = x;
  for ([[maybe_unused]] const Value i : range(0, steps)) y = y / sum(y);
  return y;
}
KILN_FORMULA(with_axis, Value x) { return sum(x, 0); }
KILN_FORMULA(with_over, Value x) { return total.over(0)(x); }
KILN_FORMULA(doubled, Value x) { return 2 * x; }
KILN_ELEMENTWISE(elementwise_mean, Value x) { return mean(x); }
KILN_ELEMENTWISE(elementwise_caller, Value x) { return doubled(x) + total(x); }

DEVICE_TEST("rows exist only at the top of a KILN_FORMULA") {
  const Tensor x = matrix({2, 6, 9, 9}, 2);
  CHECK(Values(iterated_root(x, 8)) == Values{2, 3});
  CHECK(Values(ops::matmul(x, x, doubled)) == Values{116, 132, 198, 270});
  CHECK_ERROR(reduces_in_loop(x, 2), "reductions_test.cpp:", "C++ loop");
  CHECK_ERROR(with_axis(x), "no axis", ".over()");
  CHECK_ERROR(with_over(x), "over() is for a call on tensors");
  CHECK_ERROR(elementwise_mean(x), "mean", "KILN_FORMULA");
  CHECK_ERROR(elementwise_caller(x), "'total' reduces rows");
  CHECK_ERROR(ops::matmul(x, x, centre), "centre", "epilogue");
}

DEVICE_TEST("a formula that calls others is one kernel") {
  const Tensor x = random_normal({3, 1024}, bf16, 1);
  const Tensor weight = random_normal({1024}, bf16, 2);
  const std::uint64_t traces = stats().traces;
  const auto [quantised, scales, sums] = ops::add_rms_norm_quantise(x, x, weight, 1e-6, 64, i8);
  CHECK(stats().traces - traces <= 1);
  const auto apart =
      ops::quantise(ops::add_rms_norm(x, x, {.weight = weight, .eps = 1e-6})[0], 64, i8);
  assert_close(scales, apart[1], {{0, 1e-3}});
  assert_close(quantised, apart[0], {{1, 0}});
}

Value mean(Value x) { return -x; }  // NOLINT(performance-unnecessary-value-param)
KILN_FORMULA(own_mean, Value x) { return mean(x) + math::mean(x); }

DEVICE_TEST("a program's own function is preferred to a new one of its name") {
  CHECK(Values(own_mean(matrix({1, 3}, 1))) == Values{1, -1});
}

KILN_FORMULA(supplied_total, Value x) { return sum(x); }
KILN_BACKWARD(supplied_total, Value grad, Value) { return grad; }
KILN_FORMULA(total_of_peaks, Value x) { return supplied_total(max(x, Groups{2})); }

DEVICE_TEST("a supplied backward may be given a value for each group") {
  CHECK(Values(total_of_peaks.backward(matrix({1}, 1), matrix({1, 2, 3, 4}, 1))[0]) ==
        Values{0, 2, 0, 2});
}

KILN_FORMULA(wrong_backward, Value x) { return x / sum(x * x); }
KILN_BACKWARD(wrong_backward, Value grad, Value x) { return grad / sum(x * x); }
KILN_FORMULA(rough_variance, Value x) {
  return mean((x + 3000) * (x + 3000), {}) - mean(x + 3000, {}) * mean(x + 3000, {});
}

TEST_CASE("check covers a formula that reduces, and finds its faults") {
  const auto failed_tests = [](const Formula& formula, const Config& arguments = {}) {
    std::string names;
    for (const testing::Finding& finding :
         testing::check(formula,
                        {.device = Device::interpreter(), .dtypes = {f32}, .arguments = arguments})
             .findings)
      names += finding.failed != 0 ? finding.test + ";" : "";
    return names;
  };
  CHECK(failed_tests(two_levels, {{"INNER", 3}, {"OUTER", 12}}).empty());
  CHECK(failed_tests(ops::add_rms_norm_quantise, {{"group", 32}}).empty());
  CHECK(failed_tests(wrong_backward) == "derivative;");
  CHECK(failed_tests(rough_variance).starts_with("values;"));
  CHECK_ERROR(testing::check(total, [](double x) { return x; }), "reduces rows");
}

}  // namespace
}  // namespace kiln::test
