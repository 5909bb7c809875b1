#include <kiln/testing.h>
#include <kiln/trace.h>

#include <numeric>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

KILN_KERNEL(row_sums, Ptr x, Ptr out, Index columns, int BLOCK_SIZE) {
  auto row = program_id(0);
  Var total = zeros({BLOCK_SIZE}, f32);
  for (const Value start : range(0, columns, BLOCK_SIZE)) {
    auto c = start + arange(0, BLOCK_SIZE);
    total += load(x + row * columns + c, c < columns);
  }
  store(out + row, sum(total, 0));
}

DEVICE_TEST("a loop adds up rows of any length") {
  for (const int columns : {0, 1, 255, 256, 1001}) {
    const Tensor out = Tensor::full({3}, nan, f32);
    row_sums[3](Tensor::full({3, columns}, 2, f16), out, columns, 256);
    CHECK(Values(out) == Values(3, 2 * columns));
  }
}

KILN_KERNEL(sum_twice, Ptr x, Ptr out, int N) {
  auto v = load(x + arange(0, N));
  auto total = sum(v);
  store(out, total);
  // Every thread must have the sum, and the second may not overwrite the first too soon.
  store(out + 1, sum(v + total, -1));
}

DEVICE_TEST("sum, for every way that a tile lies on the threads") {
  for (const auto& [dtype, wide] : {std::pair{i8, i64}, {f16, f32}, {f64, f64}, {boolean, i64}}) {
    for (const auto& [n, warps] :
         {std::pair{1, 4}, {8, 1}, {64, 4}, {128, 4}, {2048, 2}, {512, 32}}) {
      INFO(dtype, " ", n, " on ", warps);
      Values values(n);
      for (int i = 0; i < n; ++i) values[i] = (i * 7 + 1) % (dtype == boolean ? 2 : 5);
      const double total = std::accumulate(values.begin(), values.end(), 0.0);
      const Tensor out = Tensor::zeros({2}, wide);
      sum_twice[1].num_warps(warps)(Tensor::from(values, dtype), out, n);
      testing::assert_close(out, {total, total * (n + 1)}, {{2, 0}});
    }
  }
}

KILN_KERNEL(indices, Ptr out, Index start, Index end, Index step) {
  Var next = out;
  for (const Value i : range(start, end, step)) {
    store(next, i);
    next += 1;
  }
}

DEVICE_TEST("range counts as Python's does") {
  const auto visit = [](std::int64_t start, std::int64_t end, std::int64_t step) {
    const Tensor out = Tensor::full({4}, 99, i64);
    indices[1](out, start, end, step);
    return out.to_vector<std::int64_t>();
  };
  using List = std::vector<std::int64_t>;
  CHECK(visit(2, 9, 3) == List{2, 5, 8, 99});
  CHECK(visit(3, -3, -2) == List{3, 1, -1, 99});
  CHECK(visit(5, 5, 1) == List(4, 99));
  CHECK(visit(5, 0, 1) == List(4, 99));
  CHECK(visit(0, 5, 0) == List(4, 99));
  CHECK(visit(INT64_MIN, INT64_MAX, INT64_MAX) == List{INT64_MIN, -1, INT64_MAX - 1, 99});
}

KILN_KERNEL(fibonacci, Ptr out, Index n) {
  Var a = full({}, 0, i64);
  Var b = full({}, 1, i64);
  Var offsets = arange(0, 4);
  for ([[maybe_unused]] const Value outer : range(0, n)) {
    for ([[maybe_unused]] const Value inner : range(0, 2)) {
      const Value previous = a;
      a = b;
      b += previous;
    }
    offsets += 1;
  }
  for (const Value never : range(3, 3)) store(out + never + arange(0, 4), 7);
  store(out + offsets - n, a + offsets);
}

DEVICE_TEST("nested loops carry scalars and tiles") {
  const Tensor out = Tensor::zeros({4}, i64);
  fibonacci[1](out, 5);
  CHECK(Values(out) == Values{60, 61, 62, 63});
}

// Each round reads what other threads wrote in the one before.
KILN_KERNEL(slide, Ptr x, Index rounds) {
  for (const Value round : range(0, rounds)) {
    auto pointers = x + round * 33 + arange(0, 256);
    store(pointers, 2 * load(pointers) + round);
  }
}

DEVICE_TEST("memory keeps its order from round to round") {
  Values want(512, 1);
  const Tensor x = Tensor::from(want, i32);
  slide[1](x, 6);
  for (int round = 0; round < 6; ++round) {
    for (int i = round * 33; i < round * 33 + 256; ++i) want[i] = 2 * want[i] + round;
  }
  CHECK(Values(x) == want);
}

KILN_KERNEL(mistake, Ptr x, int which) {
  Value plain = load(x);
  Var carried = plain;
  for (const Value i : range(0, 4, which == 4 ? 0 : 1)) {
    if (which == 0) plain = cast(i, f32);
    if (which == 6) plain += 1;
    if (which == 1) carried = i;
    if (which == 2) break;
    if (which == 3) carried += zeros({4}, f32);
  }
  store(x, which == 5 ? sum(plain, 0) : plain);
}

TEST_CASE("mistakes with loops are errors at their line") {
  const auto trace = [](int which) { mistake.trace(std::vector<Binding>{f32, which}); };
  CHECK_ERROR(trace(0), "loop_test.cpp:", "from inside the loop or branch at", "Var");
  CHECK_ERROR(trace(1), "it is f32, and cannot become i64");
  CHECK_ERROR(trace(2), "break or return");
  CHECK_ERROR(trace(3), "it is f32, and cannot become f32[4]");
  CHECK_ERROR(trace(4), "the step is 0");
  CHECK_ERROR(trace(5), "f32 has no axis 0");
  CHECK_ERROR(trace(6), "the next iteration would not see that", "declare it as a Var");
}

TEST_CASE("a pointer that a loop carries is still its argument's") {
  CHECK(indices.trace(std::vector<Binding>{i64, {}, {}, {}}).written() == 1);
}

}  // namespace
}  // namespace kiln::test
