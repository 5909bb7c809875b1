// Random kernels of what the compiler speeds up unasked: index arithmetic with divisions, accesses
// through it, float division by shared values, and maths that is only stored in 16 bits. Each is
// launched with arguments that lead to different variants.
//
// KILN_TEST_SEED and KILN_TEST_PROGRAMS choose other programs, or more of them.
#include "tests/support/dice.h"
#include "tests/support/testing.h"

namespace kiln::test {
namespace {

constexpr std::int64_t table_size = 4096;

/// Traces one program. Each draw is a statement of its own, as C++ leaves the order of operands
/// open.
class Program {
 public:
  Program(std::uint64_t seed, std::vector<Value> sizes, const Value& offsets)
      : dice_(seed), sizes_(std::move(sizes)), tiles_{offsets} {}

  Value size() {
    const Value a = dice_.pick(sizes_);
    const Value b = dice_.pick(sizes_);
    switch (dice_.below(12)) {
      case 0: return a * b;
      case 1: return a / b;
      case 2: return a - 1;
      case 3: return a + num_programs(0);
      default: return a;
    }
  }

  Value index(int steps) {
    for (int step = 0; step < steps; ++step) tiles_.push_back(next_index());
    return tiles_.back();
  }

  /// The sum of a few of the indices, in a loop whose own index enters them.
  Value looped(const Value& start) {
    Var total = zeros_like(tiles_[0]);
    const Value step =
        dice_.pick<Value>({full({}, 16, i64), full({}, -16, i64), num_programs(0) * 8});
    const Value end = start + step * (floor_mod(sizes_[0], 3) + 1);
    for (const Value i : range(start, end, step)) total += (tiles_[0] + i) / sizes_[1];
    return total;
  }

  /// Maths that keeps a small relative error, so that an approximation shows in one last place.
  Value maths(const Value& x, const Value& scale) {
    Value y = x;
    for (int step = dice_.below(3); step >= 0; --step) {
      switch (dice_.below(6)) {
        case 0: y = y / scale; break;
        case 1: y = sqrt(abs(y)); break;
        case 2: y = x / (abs(y) + 1); break;
        case 3: y = y * sigmoid(x); break;
        case 4: y = tanh(y); break;
        default: y = y * exp(-abs(x));
      }
    }
    return y;
  }

 private:
  Value term() {
    switch (dice_.below(6)) {
      case 0: return full({}, dice_.pick({1, 2, 3, 8, 16, 48, -1, -8, 1000}), i64);
      case 1: return dice_.pick(tiles_);
      case 2: return program_id(0) + size();
      default: return size();
    }
  }

  Value next_index() {
    const Value a = dice_.one_in(3) ? dice_.pick(tiles_) : tiles_.back();
    const Value b = term();
    const DType narrow = dice_.pick({i32, i32, u32, i16, u8, u64});
    switch (dice_.below(20)) {
      case 0:
      case 1: return a + b;
      case 2: return a - b;
      case 3:
      case 4: return a * b;
      case 5:
      case 6: return a / b;
      case 7:
      case 8: return a % b;
      case 9: return floor_div(a, b);
      case 10: return floor_mod(a, b);
      case 11: return cdiv(a, b);
      case 12: return dice_.one_in(2) ? minimum(a, b) : maximum(a, b);
      case 13: return where(a < b, -a, b);
      case 14: return dice_.one_in(2) ? a >> 3 : a << 9;
      case 15: return dice_.one_in(2) ? a & b : a ^ b;
      case 16: return cast(cast(a, narrow) / cast(size(), narrow), i64);
      case 17: return cast(cast(a, narrow) % cast(size(), narrow), i64);
      case 18: return cast(cast(a, f32), i64);
      default: return a / b * size() + a % b;
    }
  }

  Dice dice_;
  std::vector<Value> sizes_;
  std::vector<Value> tiles_;
};

struct Plan {
  std::uint64_t seed;
  int block_size;
  DType dtype;
};

void body(Ptr table, Ptr indices, Ptr quotients, Ptr rounded, Index a, Index b, Index c, Index n,
          Scalar scale, std::int64_t SEED, int BLOCK_SIZE) {
  Dice dice(~SEED);
  const Value lanes = arange(0, BLOCK_SIZE);
  const Value offsets = program_id(0) * BLOCK_SIZE + lanes;
  const Value mask = dice.pick<Value>({offsets < n, lanes<n, n> offsets, lanes >= n, lanes <= n});
  Program program(SEED, {a, b, c}, dice.one_in(4) ? lanes : offsets);

  const Value place = program.index(1 + dice.below(3));
  const Value is_inside = (place >= 0) & (place < table_size);
  const Value loaded = cast(load(table + place, mask & is_inside, 3), f32);
  switch (dice.below(4)) {
    case 0: {
      const Value index = program.index(dice.below(3));
      store(indices + offsets, dice.one_in(4) ? index + program.looped(c) : index, mask);
      break;
    }
    case 1: store(indices + offsets, cast(loaded * 100, i32) / a, mask); break;
    default: break;
  }
  if (dice.one_in(2)) {
    const Value divisor = dice.pick<Value>(
        {cast(scale, f32), cast(scale / sqrt(cast(a, f64)), f32), cast(load(table + 7), f32)});
    store(quotients + offsets, loaded / divisor, mask);
  } else {
    store(rounded + offsets, program.maths(clamp(loaded, -8, 8), cast(scale, f32)), mask);
  }
}

std::vector<Values> run(const Kernel& kernel, const Plan& plan, std::uint64_t seed, Device device) {
  Dice dice(seed);
  const int programs = 1 + dice.below(3);
  const std::int64_t count = std::int64_t{programs} * plan.block_size;
  const auto size = [&, kind = dice.below(4)] {
    const std::vector<std::int64_t> extremes{0,         -1,        -16,       1,
                                             INT32_MAX, INT32_MIN, 1LL << 31, 1LL << 16,
                                             46341,     1LL << 40, INT64_MAX, INT64_MIN};
    if (kind == 0 && dice.one_in(2)) return dice.pick(extremes);
    return std::int64_t{kind == 1 ? 1 + dice.below(70) : dice.pick({1, 16, 16, 32, 48, 1024})};
  };
  const std::array sizes{size(), size(), size()};
  std::vector<std::uint64_t> bits(table_size);
  std::ranges::generate(bits, [&] { return dice.bits(); });
  const Tensor table = dice.one_in(2) ? from_bits(bits, plan.dtype, device)
                                      : random_normal({table_size}, plan.dtype, seed).to(device);
  const Tensor indices = Tensor::zeros({count}, i64, device);
  const Tensor quotients = Tensor::zeros({count}, f32, device);
  const Tensor rounded = Tensor::zeros({count}, bf16, device);
  const std::int64_t n = dice.one_in(2) ? count : dice.below(count);
  const double scale = dice.pick<double>({3, -0.7, 1e-3, 448, 1e10});
  LaunchOptions options;
  options.num_warps = 1 << plan.seed % 2;
  options.fuse_multiply_add = false;
  kernel.launch(programs,
                std::vector<Argument>{table, indices, quotients, rounded, sizes[0], sizes[1],
                                      sizes[2], n, scale, plan.seed, plan.block_size},
                options);
  // A double holds each half of an i64 exactly.
  Values halves;
  for (const std::uint64_t word : bits_of(indices))
    halves.insert(halves.end(),
                  {static_cast<double>(word >> 32), static_cast<double>(word & UINT32_MAX)});
  return {halves, quotients, rounded};
}

COMPILED_TEST("random indexing agrees with the interpreter") {
  const std::uint64_t first = setting("KILN_TEST_SEED", 0);
  for (std::uint64_t seed = first; seed < first + setting("KILN_TEST_PROGRAMS", 200); ++seed) {
    Dice dice(seed);
    const int block_size = dice.pick({64, 256, 256});
    const Plan plan{seed, block_size, dice.pick({f32, bf16, f16})};
    const Kernel kernel(define_kernel(
        "random_indexing",
        "Ptr table, Ptr indices, Ptr quotients, Ptr rounded, Index a, Index b, Index c, Index n, "
        "Scalar scale, std::int64_t SEED, int BLOCK_SIZE",
        body));
    for (int launch = 0; launch < 3; ++launch) {
      INFO("seed ", seed, ", launch ", launch);
      const std::uint64_t arguments = dice.bits();
      const auto got = run(kernel, plan, arguments, default_device());
      const auto want = run(kernel, plan, arguments, Device::interpreter());
      const auto is_near = [](double x, double y) {
        return same(x, y) || ulp_error(x, y, bf16) <= 1;
      };
      CHECK(std::ranges::equal(got[0], want[0]));
      CHECK(std::ranges::equal(got[1], want[1], same));
      CHECK(std::ranges::equal(got[2], want[2], is_near));
    }
  }
}

}  // namespace
}  // namespace kiln::test
