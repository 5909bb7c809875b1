#include "tests/support/products.h"

namespace kiln::test {
namespace {

// Adds up `rounds` blocks of [16, 8], each `step` rows below the last.
KILN_KERNEL(sum_blocks, Ptr x, Ptr out, Index rows, Index columns, Index stride, Index top,
            Index left, Index step, Index rounds, int STAGES) {
  const auto matrix = make_tensor_descriptor(x, {rows, columns}, {stride, 1}, {16, 8});
  Var sums = zeros({16, 8}, f32);
  for (const Value round : range(0, rounds, 1, {.num_stages = STAGES}))
    sums += matrix.load({top + round * step, left * 4});
  make_tensor_descriptor(out, {16, 8}, {8, 1}, {16, 8}).store({0, 0}, sums);
}

DEVICE_TEST("a descriptor gives 0 for all that is outside its tensor") {
  const Tensor x = random_factor({40, 16}, i32, 1, 0);
  const Values elements(x);
  const std::int64_t far = std::int64_t{1} << 32;
  using Case = std::array<std::int64_t, 5>;
  for (const auto [rows, columns, top, left, step] : {Case{40, 16, 0, 0, 16},
                                                      {37, 13, -20, 2, 9},
                                                      {40, 3, 5, -1, 1},
                                                      {0, 16, 0, 0, 1},
                                                      {40, 0, -3, 0, 1},
                                                      {-5, 16, 0, 0, 1},
                                                      {40, 16, far, 0, 1},
                                                      {40, 16, -far, 1, far},
                                                      {40, 16, 0, far / 4, 1}}) {
    Values want(16 * 8, 0.0);
    for (int i = 0; i < 5 * 16 * 8; ++i) {
      const std::int64_t row = top + i / 128 * step + i / 8 % 16;
      const std::int64_t column = 4 * left + i % 8;
      if (row >= 0 && row < rows && column >= 0 && column < columns)
        want[i % 128] += elements[row * 16 + column];
    }
    for (const int stages : {0, 3}) {
      INFO(rows, " ", columns, " ", top, " ", left, " ", stages);
      const Tensor out = Tensor::empty({16, 8}, f32);
      sum_blocks[1](x, out, rows, columns, 16, top, left, step, 5, stages);
      CHECK(Values(out) == want);
    }
  }
}

DEVICE_TEST("a descriptor takes a stride of 0, and an empty tensor") {
  const Tensor out = Tensor::empty({16, 8}, f32);
  sum_blocks[1](Tensor::full({8}, 2, i32), out, 1000, 8, 0, 0, 0, 16, 4, 3);
  CHECK(Values(out) == Values(128, 8.0));
  sum_blocks[1](Tensor::empty({0, 16}, i32), out, 0, 16, 16, 0, 0, 16, 4, 3);
  CHECK(Values(out) == Values(128, 0.0));
}

// Each round adds up the block that the round before has written.
KILN_KERNEL(double_blocks, Ptr from, Ptr to, Index count) {
  for (const Value block : range(0, count - 1)) {
    Var sums = zeros({16, 8}, f32);
    for (const Value round : range(0, 2, 1, {.num_stages = 4}))
      sums += make_tensor_descriptor(from, {1024, 8}, {8, 1}, {16, 8})
                  .load({block * 16 + 0 * round, 0});
    make_tensor_descriptor(to, {1024, 8}, {8, 1}, {16, 8}).store({block * 16 + 16, 0}, sums);
  }
}

DEVICE_TEST("a pipelined load sees the program's own earlier stores") {
  const Tensor x = Tensor::full({64, 128}, 1, f32);
  double_blocks[1](x, x, 20);
  CHECK(Values(x.slice(0, 19, 20)) == Values(128, 0x1p19));
}

KILN_KERNEL(sum_chosen_rows, Ptr x, Ptr choices, Ptr out, Index count) {
  Var sums = zeros({256}, f32);
  for (const Value i : range(0, count, 1, {.num_stages = 3}))
    sums += load(x + load(choices + i) * 256 + arange(0, 256));
  store(out + arange(0, 256), sums);
}

DEVICE_TEST("a pipelined load may have a loaded address") {
  const Tensor x = random_factor({4, 256}, i16, 1, 0);
  const Tensor out = Tensor::empty({256}, f32);
  sum_chosen_rows[1](x, Tensor::from({3, 0, 3, 1, 3}, i64), out, 5);
  CHECK(Values(out) == product_of(Tensor::from({1, 1, 0, 3}, f32).reshape({1, 4}), x));
}

// x · w1 · w2, where the load of the outer loop comes after the inner one.
KILN_KERNEL(two_layers, Ptr x, Ptr w1, Ptr w2, Ptr out, Index n) {
  const auto block = [&](const Value& base, const Operand& rows, const Operand& columns,
                         const Operand& row, const Operand& column) {
    return make_tensor_descriptor(base, {rows, columns}, {columns, 1}, {64, 64})
        .load({row, column});
  };
  Var sums = zeros({64, 64}, f32);
  for (const Value j : range(0, n, 64)) {
    Var hidden = zeros({64, 64}, f32);
    for (const Value k : range(0, n, 64))
      hidden = dot(block(x, 64, n, 0, k), block(w1, n, n, k, j), hidden);
    sums = dot(cast(hidden, f16), block(w2, n, 64, j, 0), sums);
  }
  make_tensor_descriptor(out, {64, 64}, {64, 1}, {64, 64}).store({0, 0}, sums);
}

DEVICE_TEST("a pipelined load may follow a pipelined loop of more rounds than stages") {
  const int n = 320;
  const Tensor x = random_factor({64, n}, f16, 1, n);
  const Tensor w1 = random_factor({n, n}, f16, 2, n);
  const Tensor w2 = random_normal({n, 64}, f16, 3, std::pow(n, -0.5));
  const Tensor out = Tensor::empty({64, 64}, f32);
  two_layers[1](x, w1, w2, out, n);
  const Tensor hidden = Tensor::from<double>(product_of(x, w1), f16).reshape({64, n});
  check_close(out, product_of(hidden, w2), 1e-3);
}

// The sum of v · vᵀ over the blocks of x, each taken as a matrix of ROWS rows.
KILN_KERNEL(sum_grams, Ptr x, Ptr out, Index count, int ROWS, int STAGES) {
  Var sums = zeros({ROWS, ROWS}, f32);
  for (const Value i : range(0, count, 1, {.num_stages = STAGES})) {
    const Value v =
        make_tensor_descriptor(x, {count, 2, 32}, {64, 32, 1}, {1, 2, 32}).load({i, 0, 0});
    sums = dot(reshape(v, {ROWS, -1}), trans(reshape(v, {ROWS, -1})), sums);
  }
  make_tensor_descriptor(out, {ROWS, ROWS}, {ROWS, 1}, {ROWS, ROWS}).store({0, 0}, sums);
}

KILN_KERNEL(times_vector, Ptr a, Ptr v, Ptr out, Index k) {
  Var sums = zeros({64, 1}, f32);
  for (const Value start : range(0, k, 64, {.num_stages = 3}))
    sums = dot(make_tensor_descriptor(a, {64, k}, {k, 1}, {64, 64}).load({0, start}),
               expand_dims(load(v + start + arange(0, 64)), 1), sums);
  store(out + arange(0, 64), reshape(sums, {64}));
}

DEVICE_TEST("a pipelined load may be reshaped on its way to a dot") {
  const Tensor a = random_factor({64, 320}, f16, 1, 320);
  const Tensor v = random_factor({320, 1}, f16, 2, 320);
  const Tensor out = Tensor::empty({64}, f32);
  times_vector[1](a, v, out, 320);
  check_close(out, product_of(a, v), slack_of(f16));

  for (const int rows : {2, 16, 64}) {
    const Tensor matrix =
        v.reshape({5, rows, 64 / rows}).permute({1, 0, 2}).clone().reshape({rows, 320 / rows});
    const Tensor gram = Tensor::empty({rows, rows}, f32);
    for (const int stages : {0, 3}) {
      sum_grams[1](v, gram, 5, rows, stages);
      check_close(gram, product_of(matrix, matrix.transpose(0, 1)), slack_of(f16));
    }
  }
}

KILN_KERNEL(copy_box, Ptr x, Ptr out, Index stride0, Index stride1, Index stride2) {
  const Value box =
      make_tensor_descriptor(x, {3, 5, 2}, {stride0, stride1, stride2}, {4, 8, 2}).load({0, 0, 0});
  make_tensor_descriptor(out, {3, 5, 2}, {10, 2, 1}, {4, 8, 2}).store({0, 0, 0}, box);
}

DEVICE_TEST("a descriptor takes any strides, and stores only inside its tensor") {
  const Tensor x = random_normal({2, 3, 5}, f32, 1).permute({1, 2, 0});
  const Tensor out = Tensor::zeros({64}, f32);
  copy_box[1](x, out, x.stride(0), x.stride(1), x.stride(2));
  Values want(x);
  want.resize(64);
  CHECK(Values(out) == want);
}

KILN_KERNEL(misdescribed, Ptr x, int MISTAKE) {
  const Value base = MISTAKE == 0 ? x + arange(0, 2) : x;
  const Operand extent = MISTAKE == 1 ? Operand(1.5) : Operand(4);
  make_tensor_descriptor(base, {extent, 4}, {4, 1}, {4, MISTAKE == 2 ? 3 : 4}).load({0});
}

TEST_CASE("a descriptor names what is wrong") {
  const Tensor x = Tensor::zeros({16}, f32);
  CHECK_ERROR(misdescribed[1](x, 0), "descriptor_test.cpp",
              "the base must be one pointer, not f32*[2]");
  CHECK_ERROR(misdescribed[1](x, 1), "the extent must be an integer scalar");
  CHECK_ERROR(misdescribed[1](x, 2), "a power of two", "not 3");
  CHECK_ERROR(misdescribed[1](x, 3), "the block [4, 4] needs 2 offsets, not 1");
}

}  // namespace
}  // namespace kiln::test
