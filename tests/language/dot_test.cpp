#include <random>

#include "examples/attention.h"
#include "tests/support/products.h"

namespace kiln::test {
namespace {

/// How `blocked_product` reaches its operands.
enum class Source : std::uint8_t { descriptors, pointers, moving_pointers };

// The operands are rows of `stride` elements, and hold the transposes if they are flipped.
KILN_KERNEL(blocked_product, Ptr a, Ptr b, Ptr c, Index m, Index n, Index k, Index stride,
            bool FLIP_A, bool FLIP_B, Source SOURCE, Precision PRECISION, int M, int N, int K,
            int STAGES) {
  const Value row = program_id(0) * M;
  const Value column = program_id(1) * N;
  const Value rows = expand_dims(row + arange(0, M), 1);
  const Value columns = expand_dims(column + arange(0, N), 0);
  const Value across = expand_dims(arange(0, K), 0);
  const Value down = expand_dims(arange(0, K), 1);
  const Value first_a = a + (FLIP_A ? across * stride + rows : rows * stride + across);
  const Value first_b = b + (FLIP_B ? columns * stride + down : down * stride + columns);
  Var next_a = first_a;
  Var next_b = first_b;
  Var sums = zeros({M, N}, c.dtype());
  for (const Value start : range(0, k, K, {.num_stages = STAGES})) {
    const auto block = [&](Ptr x, bool flipped, Value height, Value width, Value top, Value left,
                           int H, int W) {
      return flipped ? trans(make_tensor_descriptor(x, {width, height}, {stride, 1}, {W, H})
                                 .load({left, top}))
                     : make_tensor_descriptor(x, {height, width}, {stride, 1}, {H, W})
                           .load({top, left});
    };
    if (SOURCE == Source::descriptors) {
      sums = dot(block(a, FLIP_A, m, k, row, start, M, K),
                 block(b, FLIP_B, k, n, start, column, K, N), sums, PRECISION);
      continue;
    }
    const bool moves = SOURCE == Source::moving_pointers;
    sums += dot(load(moves ? next_a : first_a + (FLIP_A ? start * stride : start),
                     (rows < m) & (start + across < k)),
                load(moves ? next_b : first_b + (FLIP_B ? start : start * stride),
                     (start + down < k) & (columns < n)),
                PRECISION);
    next_a += FLIP_A ? K * stride : full({}, K, i64);
    next_b += FLIP_B ? full({}, K, i64) : K * stride;
  }
  // The cast keeps an odd `n` from deciding the variant of the operands too.
  make_tensor_descriptor(c, {m, n}, {bitcast(n, i64), 1}, {M, N}).store({row, column}, sums);
}

struct Blocked {
  DType dtype = f16;
  std::array<int, 3> block{64, 64, 32};
  int num_warps = 4;
  int stages = 0;
  bool flip_a = false;
  bool flip_b = false;
  Source source = Source::descriptors;
  Precision precision = Precision::ieee;
  std::array<int, 3> size{block[0] + 9, block[1] + 5, 4 * block[2] + 3};
  int padding = 0;

  void check() const {
    INFO(
        fmt::format("{} blocks {} size {} on {} warps, {} stages, flips {} {}, source {}, "
                    "precision {}, padding {}",
                    dtype.name(), block, size, num_warps, stages, flip_a, flip_b, int(source),
                    int(precision), padding));
    const auto [m, n, k] = size;
    const int stride = cdiv(std::max({m, n, k}), 16) * 16 + padding;
    const auto operand = [&, k = k](int rows, int columns, bool flipped, unsigned seed) {
      const Tensor stored = random_factor({flipped ? columns : rows, stride}, dtype, seed, k)
                                .slice(1, 0, flipped ? rows : columns);
      return flipped ? stored.transpose(0, 1) : stored;
    };
    const Tensor a = operand(m, k, flip_a, 1);
    const Tensor b = operand(k, n, flip_b, 2);
    const Tensor c = Tensor::full({m, n}, 77, accumulator_dtype(dtype));
    blocked_product[{cdiv(m, block[0]), cdiv(n, block[1])}].num_warps(num_warps)(
        a, b, c, m, n, k, stride, flip_a, flip_b, source, precision, block[0], block[1], block[2],
        stages);
    check_close(c, product_of(a, b), slack_of(dtype, precision));
  }
};

DEVICE_TEST("dot takes every dtype") {
  for (const DType dtype : {f16, bf16, f32, f64, f8e4m3, f8e5m2, i8, u8, i16, i32, u32, i64})
    Blocked{.dtype = dtype, .block = {dtype.size() > 2 ? 32 : 64, 32, 32}}.check();
}

COMPILED_TEST("dot takes either operand in either order") {
  for (const DType dtype : {f16, i8, f32}) {
    for (const int flips : {0, 1, 2, 3}) {
      Blocked{.dtype = dtype,
              .block = {64, 32, 32},
              .flip_a = flips % 2 != 0,
              .flip_b = flips / 2 != 0,
              .source = flips == 1 ? Source::pointers : Source::descriptors,
              .precision = Precision::tf32}
          .check();
    }
  }
}

COMPILED_TEST("a pipelined loop is right for any number of rounds") {
  for (const Source source : {Source::descriptors, Source::moving_pointers}) {
    for (const int stages : {1, 2, 5}) {
      for (const int k : {0, 1, 32, 33, 128, 161, 400})
        Blocked{.block = {64, 16, 32}, .stages = stages, .source = source, .size = {70, 16, k}}
            .check();
    }
  }
}

COMPILED_TEST("dot is right in random blocks") {
  const auto count =
      static_cast<int>(setting("KILN_TEST_PRODUCTS", default_device().is_gpu() ? 60 : 10));
  for (int seed = 0; seed < count; ++seed) {
    std::mt19937 random(seed);
    const auto one_of = [&]<class T>(std::initializer_list<T> all) {
      return all.begin()[random() % all.size()];
    };
    Blocked blocked{one_of({f16, f16, bf16, i8, f32}),
                    {one_of({1, 8, 16, 32, 64, 64, 128, 256}), one_of({2, 8, 16, 32, 64, 128}),
                     one_of({1, 8, 16, 32, 64, 128})},
                    one_of({1, 2, 4, 4, 8, 16}),
                    one_of({0, 1, 2, 3}),
                    one_of({false, true}),
                    one_of({false, true}),
                    one_of({Source::descriptors, Source::descriptors, Source::pointers,
                            Source::moving_pointers}),
                    one_of({Precision::ieee, Precision::tf32})};
    auto& [m, n, k] = blocked.block;
    while (std::max(m * n, (m + n) * k) > 64 * 32 * blocked.num_warps) blocked.num_warps *= 2;
    while (3 * (m + n) * k * blocked.dtype.size() > 60'000) k /= 2;
    blocked.padding = one_of({0, 0, 0, 1, 4});
    blocked.check();
  }
}

// Tile `i` takes the first `i` blocks along K, so the warp groups' turns differ in length.
KILN_KERNEL(growing_products, Ptr a, Ptr b, Ptr out, Index tiles, int SIZE) {
  for (const Value tile : range(program_id(0), tiles, num_programs(0), {.independent = true})) {
    Var sums = zeros({SIZE, SIZE}, f32);
    for (const Value start : range(0, tile * 16, 16)) {
      sums =
          dot(make_tensor_descriptor(a, {SIZE, 256}, {256, 1}, {SIZE, 16}).load({0, start}),
              make_tensor_descriptor(b, {256, SIZE}, {SIZE, 1}, {16, SIZE}).load({start, 0}), sums);
    }
    store(out + tile, sum(sum(sums, 0), 0));
  }
}

COMPILED_TEST("independent rounds may overlap") {
  for (const int size : {32, 128}) {
    Values want;
    for (int tile = 0; tile < 11; ++tile) want.push_back(tile * 16 * size * size);
    for (const int programs : {1, 4, 12}) {
      const Tensor out = Tensor::full({11}, -1, f32);
      growing_products[programs].num_warps(4)(Tensor::full({size, 256}, 1, f16),
                                              Tensor::full({256, size}, 1, f16), out, 11, size);
      CHECK(Values(out) == want);
    }
  }
}

KILN_KERNEL(square_product, Ptr a, Ptr b, Ptr c, Precision PRECISION, int SIZE) {
  const Value offsets = reshape(arange(0, SIZE * SIZE), {SIZE, SIZE});
  store(c + offsets, dot(load(a + offsets), load(b + offsets), PRECISION));
}

DEVICE_TEST("f32 is exact unless TF32 is asked for") {
  Values identity(256, 0.0);
  for (int i = 0; i < 16; ++i) identity[17 * i] = 1;
  const Tensor a = Tensor::full({256}, 1 + 0x1p-20, f32);
  const Tensor c = Tensor::empty_like(a);
  square_product[1](a, Tensor::from<double>(identity, f32), c, Precision::ieee, 16);
  CHECK(Values(c) == Values(a));
  if (default_device().target() == "sm_75") return;
  square_product[1](a, Tensor::from<double>(identity, f32), c, Precision::tf32, 16);
  CHECK(Values(c) == Values(256, 1.0));
}

DEVICE_TEST("dot keeps NaN and infinity to their rows, and promotes its operands") {
  Values ones(64 * 64, 1.0);
  ones[3] = nan;
  ones[64 + 5] = inf;
  const Tensor c = Tensor::empty({64, 64}, f32);
  for (const DType other : {f16, bf16, i8}) {
    square_product[1](Tensor::from<double>(ones, f16), Tensor::full({64, 64}, 2, other), c,
                      Precision::ieee, 64);
    CHECK(Values(c.slice(0, 0, 3).slice(1, 63, 64)) == Values{nan, inf, 128});
  }
}

// Each product's operand comes another way: from before the loop, from a product, and computed.
KILN_KERNEL(chained_products, Ptr x, Ptr weights, Ptr out, Index rounds, int SIZE) {
  const Value offsets = reshape(arange(0, SIZE * SIZE), {SIZE, SIZE});
  const Value start = load(x + offsets);
  Var sums = zeros({SIZE, SIZE}, f32);
  for (const Value round : range(0, rounds)) {
    const Value weight = load(weights + round * SIZE * SIZE + offsets);
    const Value hidden = cast(dot(start, weight), x.dtype());
    sums = dot(hidden, trans(weight), dot(weight * 2, hidden, sums)) + weight;
  }
  store(out + offsets, sums);
}

COMPILED_TEST("products feed each other, and share their operands") {
  for (const auto [size, num_warps] : {std::pair(16, 4), {32, 1}, {64, 4}, {64, 8}}) {
    const auto run = [&](Device device) {
      const auto whole = [&](const Shape& shape, unsigned seed) {
        Values values(random_normal(shape, f64, seed, 1));
        for (double& value : values) value = std::trunc(value);
        return Tensor::from<double>(values, f16, device);
      };
      const Tensor out = Tensor::empty({size, size}, f32, device);
      chained_products[1].num_warps(num_warps)(whole({size, size}, 1), whole({5, size, size}, 2),
                                               out, 5, size);
      return Values(out);
    };
    CHECK(run(default_device()) == run(Device::interpreter()));
  }
}

DEVICE_TEST("causal attention") {
  constexpr int length = 150;
  constexpr int size = 32;
  const Tensor q = random_normal({2, length, size}, f16, 1, 1);
  const Tensor k = random_normal({2, length, size}, f16, 2, 1);
  const Tensor v = random_normal({2, length, size}, f16, 3, 1);
  const Tensor out = Tensor::empty_like(q);
  example::causal_attention[{cdiv(length, 64), 2}](q, k, v, out, 2, length, q.stride(0), 0.25, size,
                                                   64, 32);
  for (const int head : {0, 1}) {
    const auto of_head = [&](const Tensor& x) {
      return x.slice(0, head, head + 1).reshape({length, size});
    };
    Values weights = product_of(of_head(q), of_head(k).transpose(0, 1));
    for (int row = 0; row < length; ++row) {
      const std::span line(&weights[row * length], length);
      double total = 0;
      for (int column = 0; column < length; ++column)
        total += line[column] = column <= row ? std::exp(0.25 * line[column]) : 0;
      for (double& weight : line) weight /= total;
    }
    check_close(of_head(out),
                product_of(Tensor::from<double>(weights).reshape({length, length}), of_head(v)),
                1e-3);
  }
}

TEST_CASE("dot names what is wrong") {
  const auto trace = [](const Shape& a, const Shape& b, DType dtype, const Shape& sums,
                        DType sum_dtype) {
    apply(
        [&](auto x) { return dot(zeros(a, dtype), zeros(b, dtype), zeros(sums, sum_dtype)), x[0]; },
        {Tensor::zeros({1}, f32)}, f32);
  };
  CHECK_ERROR(trace({16, 32}, {16, 8}, f16, {16, 8}, f32), "dot_test.cpp",
              "f16[16, 32] and f16[16, 8]");
  CHECK_ERROR(trace({16}, {16, 8}, f16, {16, 8}, f32), "[M, K] and [K, N]");
  CHECK_ERROR(trace({16, 16}, {16, 8}, f16, {16, 8}, f16), "must be f32[16, 8], not f16[16, 8]");
  CHECK_ERROR(trace({16, 16}, {16, 8}, i8, {16, 16}, i32), "must be i32[16, 8]");
  CHECK_ERROR(trace({16, 16}, {16, 8}, boolean, {16, 8}, i32), "no booleans");
}

THREADS_TEST("too many stages are refused") {
  if (default_device().target() == "sm_75") return;
  CHECK_ERROR((Blocked{.block = {128, 128, 64}, .stages = 9}.check()), "blocked_product",
              "bytes of shared memory", "fewer stages");
  CHECK_ERROR((Blocked{.stages = 33}.check()), "num_stages must be from 0 to 32, not 33");
}

}  // namespace
}  // namespace kiln::test
