// Tiles of several dimensions, reductions, scans and sorting, against values worked out by hand or
// by the standard library. The random programs compare the devices on many more shapes.
#include <numeric>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using Function = std::function<Value(const Value&)>;

/// Applies a function to one tile.
Values on_tile(const Values& given, const Shape& shape, const Function& function, DType dtype = f32,
               int num_warps = 2) {
  std::int64_t count = 0;
  const Kernel kernel(
      {"on_tile",
       {{"x", Parameter::Kind::pointer}, {"y", Parameter::Kind::pointer}},
       [&](auto, std::span<const Value> pointers) {
         const Value result =
             reshape(function(load(pointers[0] + reshape(arange(0, shape.numel()), shape))), {-1});
         count = result.shape()[0];
         store(pointers[1] + arange(0, count), result);
       }});
  const Tensor x = Tensor::from(std::vector<double>(given), dtype);
  const Tensor y = Tensor::zeros({4 * shape.numel() + 16}, f64);
  kernel.launch(1, std::array<Argument, 2>{x, y},
                {std::nullopt, num_warps, std::nullopt, std::nullopt});
  return y.slice(0, 0, count);
}

Values counting(int count) {
  Values values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

#define TILE(expression) [&](const Value& x) { return expression; }

DEVICE_TEST("changes of shape") {
  const Values eight = counting(8);
  CHECK(on_tile(eight, {2, 4}, TILE(trans(x))) == Values{0, 4, 1, 5, 2, 6, 3, 7});
  CHECK(on_tile(eight, {2, 2, 2}, TILE(permute(x, {2, 0, 1}))) == Values{0, 2, 4, 6, 1, 3, 5, 7});
  CHECK(on_tile(eight, {2, 4}, TILE(flip(x, 0))) == Values{4, 5, 6, 7, 0, 1, 2, 3});
  CHECK(on_tile(eight, {4, 2}, TILE(split(x)[1])) == Values{1, 3, 5, 7});
  CHECK(on_tile({1, 2}, {2}, TILE(join(x, 10 * x))) == Values{1, 10, 2, 20});
  CHECK(on_tile({1, 2}, {2}, TILE(expand_dims(x, 1) * 10 + expand_dims(x, 0))) ==
        Values{11, 12, 21, 22});
  CHECK(on_tile({1, 2}, {2, 1}, TILE(broadcast_to(x, {2, 2}))) == Values{1, 1, 2, 2});
  CHECK(on_tile(eight, {2, 4}, TILE(gather(x, expand_dims(5 - arange(0, 2), 0), 1))) ==
        Values{1, 0, 5, 4});
}

DEVICE_TEST("a tile plus its own transposition, in more than fits in shared memory") {
  constexpr int size = 128;
  Values want;
  for (int i = 0; i < size * size; ++i) {
    const int row = i / size;
    want.push_back(i + i % size * size + row);
  }
  CHECK(on_tile(counting(size * size), {size, size}, TILE(x + trans(x)), f32, 8) == want);
}

DEVICE_TEST("reductions along each axis, with masks") {
  const Values x8{3, -1, 3, 0, -5, -2, -7, -2};
  CHECK(on_tile(x8, {2, 4}, TILE(sum(x, 0))) == Values{-2, -3, -4, -2});
  CHECK(on_tile(x8, {2, 4}, TILE(sum(x))) == Values{-11});
  CHECK(on_tile(x8, {2, 4}, TILE(max(x, 1)), bf16) == Values{3, -2});
  CHECK(on_tile(x8, {2, 4}, TILE(min(x, -1, x > -7)), i8) == Values{-1, -5});
  CHECK(on_tile(x8, {2, 4}, TILE(max(x, 1, x > 0)), i8) == Values{3, -128});
  CHECK(on_tile(x8, {2, 4}, TILE(argmax(x, 1))) == Values{0, 1});
  CHECK(on_tile(x8, {2, 4}, TILE(argmin(x))) == Values{6});
  CHECK(on_tile(x8, {2, 4}, TILE(argmin(x, 1, x >= 0))) == Values{3, -1});
  CHECK(on_tile({-inf, -inf}, {2}, TILE(argmax(x, 0, arange(0, 2) == 1))) == Values{1});
  CHECK(on_tile({-3, -2, -1, 0}, {4}, TILE(max(x, 0, arange(0, 4) < 3))) == Values{-1});
  const auto product = [](const Value& a, const Value& b) { return a * b; };
  CHECK(on_tile(x8, {2, 4}, TILE(reduce(x, 1, product, x > 0))) == Values{9, 0});
  CHECK(on_tile(Values(4096, 1.0), {4096}, TILE(sum(x)), bf16) == Values{4096});
}

KILN_KERNEL(row_extremes, Ptr x, Ptr y) {
  const Value row = load(x + program_id(0) * 128 + arange(0, 128));
  store(y + 2 * program_id(0), max(row));
  store(y + 2 * program_id(0) + 1, argmin(row));
}

DEVICE_TEST("a NaN in any lane is the maximum") {
  Values given(128 * 128, 1.0);
  Values want;
  for (int lane = 0; lane < 128; ++lane) {
    given[lane * 129] = nan;
    want.insert(want.end(), {nan, double(lane)});
  }
  const Tensor y = Tensor::empty({256}, f32);
  row_extremes[128](Tensor::from(std::vector<double>(given), f32), y);
  CHECK(Values(y) == want);
}

DEVICE_TEST("a combiner of several tiles gives every thread the same bits") {
  const auto welford = [](const Tiles& a, const Tiles& b) {
    const Value count = a[0] + b[0];
    return Tiles{count, a[1] + (b[1] - a[1]) * (b[0] / count)};
  };
  const Values given = random_normal({256}, f32, 1);
  const Values means = on_tile(
      given, {256}, TILE(broadcast_to(reduce({x * 0 + 1, x}, 0, welford)[1], {256})), f32, 4);
  CHECK(means == Values(256, means[0]));
  CHECK(means[0] == doctest::Approx(std::reduce(given.begin(), given.end()) / 256));
}

DEVICE_TEST("scans keep the order of their elements") {
  CHECK(on_tile({1, 2, 3, 4}, {2, 2}, TILE(cumprod(x, 1))) == Values{1, 2, 3, 12});
  CHECK(on_tile({100, 100, 100, 100}, {4}, TILE(cumsum(x, 0, Scan::reverse)), i8) ==
        Values{400, 300, 200, 100});
  // The recurrence h = a h + b, whose steps do not commute.
  const auto compose = [](const Tiles& a, const Tiles& b) {
    return Tiles{a[0] * b[0], a[1] * b[0] + b[1]};
  };
  Values want;
  for (int i = 0, h = 0; i < 1024; ++i) want.push_back(h = (i % 3 - 1) * h + i);
  CHECK(on_tile(counting(1024), {1024}, TILE(associative_scan({x % 3 - 1, x}, 0, compose)[1]), i32,
                4) == want);
}

DEVICE_TEST("sorting") {
  const Values odd{2, nan, -inf, 0.0, -0.0, 2, inf, -3};
  CHECK(on_tile(odd, {8}, TILE(sort(x)), f16) == Values{-inf, -3, -0.0, 0.0, 2, 2, inf, nan});
  CHECK(on_tile(odd, {8}, TILE(argsort(x, 0, Sort::descending))) == Values{1, 6, 0, 5, 3, 4, 7, 2});
  CHECK(on_tile({1, 9, 4, 3, 0, 0, 200, 7}, {2, 4}, TILE(topk(x, 2)), u8) == Values{9, 4, 200, 7});
  CHECK(on_tile({1, 9, 4, 3, 0, 0, 200, 7}, {2, 4}, TILE(argtopk(x, 1, 0)), u8) ==
        Values{0, 0, 1, 1});
  Values given = random_normal({512}, f64, 2);
  const Values sorted = on_tile(given, {512}, TILE(sort(x)), f64, 4);
  std::ranges::sort(given);
  CHECK(sorted == given);
}

DEVICE_TEST("a histogram leaves out what is masked or in no bin") {
  CHECK(on_tile({0, 3, 3, -1, 4, 1, 3, 0x1p32}, {2, 4}, TILE(histogram(x, 4, x != 1)), i64) ==
        Values{1, 0, 0, 3});
}

THREADS_TEST("a tile that is too large for shared memory is refused") {
  CHECK_ERROR(on_tile(counting(65536), {65536}, TILE(gather(x, arange(0, 4), 0)), f32, 32),
              "tiles_test.cpp:", "needs 262144 bytes of shared memory", "but the limit is");
  CHECK(Values(on_tile(counting(16384), {16384}, TILE(gather(x, arange(0, 2) * 16000, 0)), f32,
                       8)) == Values{0, 16000});
}

TEST_CASE("mistakes in shapes") {
  const auto refuse = [](const Function& function) { on_tile(counting(16), {4, 4}, function); };
  CHECK_ERROR(refuse(TILE(x + arange(0, 4))), "tiles_test.cpp:", "[4, 4] and [4]", "expand_dims");
  CHECK_ERROR(refuse(TILE(sum(x, 0, arange(0, 4) < 2))), "mask has the shape [4]", "[4, 4]");
  CHECK_ERROR(refuse(TILE(reshape(x, {2, 4}))), "16 elements, which do not make [2, 4]");
  CHECK_ERROR(refuse(TILE(permute(x, {1, 1}))), "does not name each dimension");
  CHECK_ERROR(refuse(TILE(split(x)[0])), "last extent must be 2");
  CHECK_ERROR(refuse(TILE(max(x, 2))), "has no axis 2");
  const auto talkative = [](const Value& a, const Value& b) {
    device_print("a", a);
    return b;
  };
  CHECK_ERROR(refuse(TILE(associative_scan(x, 0, talkative))), "cannot use device_print");
  CHECK_ERROR(refuse(TILE(topk(x, 3))), "k must be a power of two");
  CHECK_ERROR(
      refuse(TILE(x + sum(expand_dims(arange(0, 4096), 0) * expand_dims(arange(0, 4096), 1)))),
      "[4096, 4096] has more than");
  CHECK_ERROR(refuse(TILE(reduce(x, 0, [](const Value& a, const Value& b) { return a > b; }))),
              "takes f32, but gives boolean");
  CHECK_ERROR(refuse(TILE(reduce(x, 0, [&](const Value& a, const Value&) { return a + sum(x); }))),
              "a combiner does arithmetic on scalars");
}

KILN_KERNEL(mask_of_lower_rank, Ptr x) {
  load(x + reshape(arange(0, 16), {4, 4}), arange(0, 4) < 2);
}

TEST_CASE("a mask of a lower rank than its pointers is an error") {
  CHECK_ERROR(mask_of_lower_rank[1](Tensor::zeros({16}, f32)), "load", "[4, 4]", "[4]");
}

}  // namespace
}  // namespace kiln::test
