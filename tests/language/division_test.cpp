// Divisions by a value that many lanes share, which the compiler turns into multiplications.
#include <numeric>
#include <random>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

KILN_KERNEL(divide_rows, Ptr x, Ptr divisors, Ptr y, Index n) {
  const Value offsets = program_id(0) * 1024 + arange(0, 1024);
  const Value divisor = load(divisors + program_id(1));
  const DType dtype = y.dtype();
  store(y + program_id(1) * n + offsets, cast(load(x + offsets), dtype) / cast(divisor, dtype));
}

/// Checks each of `x` over each divisor, in `dtype`, against C++'s division of `Float`s.
template <class Float>
void check_quotients(const Tensor& x, const Tensor& divisors, DType dtype) {
  const Tensor y = Tensor::empty({divisors.numel(), x.numel()}, dtype);
  divide_rows[{x.numel() / 1024, divisors.numel()}](x, divisors, y, x.numel());
  const Values dividends(x);
  const Values got(y);
  auto next = got.begin();
  for (const double b : Values(divisors)) {
    const auto wrong = std::ranges::count_if(dividends, [&](double a) {
      const Number quotient = static_cast<Float>(a) / static_cast<Float>(b);
      return !same(*next++, Number::decode(quotient.encode(dtype), dtype).to_double());
    });
    INFO(x.dtype().name(), " over ", b, " in ", dtype.name());
    CHECK(wrong == 0);
  }
}

/// The special values of a format, mantissas that are hard for a reciprocal, and random bits.
Tensor awkward_divisors(DType dtype, int random_count) {
  const std::uint64_t sign = std::uint64_t{1} << (dtype.bits() - 1);
  const std::uint64_t infinity = Number(inf).encode(dtype);
  const std::uint64_t least_normal = infinity & -infinity;
  std::vector<std::uint64_t> bits{0,
                                  sign,
                                  1,
                                  least_normal - 1,
                                  least_normal,
                                  least_normal + 1,
                                  infinity - 1,
                                  infinity - least_normal,
                                  infinity,
                                  infinity | sign,
                                  infinity + 1};
  for (const double number : {1.0, 2.0, 0.5, 3.0, -3.0, 448.0, 0.1, -1.0}) {
    const std::uint64_t encoded = Number(number).encode(dtype);
    bits.insert(bits.end(), {encoded, encoded - 1});
  }
  std::mt19937_64 random(dtype.bits());
  std::generate_n(std::back_inserter(bits), random_count, random);
  return from_bits(bits, dtype);
}

COMPILED_TEST("a shared divisor gives correctly rounded quotients of every 16-bit number") {
  std::vector<std::uint64_t> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  for (const DType dtype : {f16, bf16}) {
    const Tensor x = from_bits(all, dtype);
    check_quotients<float>(x, awkward_divisors(f32, 10), f32);
    check_quotients<float>(x, awkward_divisors(dtype, 10), dtype);
  }
}

KILN_KERNEL(count_wrong_quotients, Ptr wrong, DType DTYPE) {
  const auto number = [&](const Value& bits) { return cast(bitcast(cast(bits, u16), DTYPE), f32); };
  const Value x = number(program_id(1) * 1024 + arange(0, 1024));
  const Value divisor = number(program_id(0));
  const Value shared = x / divisor;
  // Double rounding is harmless to a quotient, and no two lanes share this divisor.
  const Value each = cast(cast(x, f64) / cast(where(x != x, x, divisor), f64), f32);
  const Value differs =
      (bitcast(shared, u32) != bitcast(each, u32)) & ((shared == shared) | (each == each));
  const Value count = sum(differs);
  atomic_add(wrong, count + (std::int64_t{1} << 32), true, MemoryOrder::relaxed);
}

GPU_TEST("a shared divisor gives correctly rounded quotients of all pairs of 16-bit numbers") {
  for (const DType dtype : {f16, bf16}) {
    const Tensor wrong = Tensor::zeros({1}, i64);
    count_wrong_quotients[{1 << 16, 64}](wrong, dtype);
    // The upper half counts the programs.
    CHECK(bits_of(wrong)[0] == std::uint64_t{1} << (32 + 22));
  }
}

COMPILED_TEST("a shared divisor gives correctly rounded quotients in f32 and f64") {
  for (const DType dtype : {f32, f64}) {
    // Neighbours have one exponent, so that few of them send a whole group down the rare branch.
    std::mt19937_64 random(1);
    std::vector<std::uint64_t> bits(1 << 14);
    const std::uint64_t infinity = Number(inf).encode(dtype);
    for (std::size_t i = 0; i < bits.size(); ++i)
      bits[i] = i < 2048 ? infinity - i % 1024 - i / 1024 * (infinity & -infinity)
                         : (random() & ~infinity) | (i / 1024 * 0x9e3779b97f4a7c15 & infinity);
    const Tensor divisors = awkward_divisors(dtype, 60);
    for (const Tensor& x : {from_bits(bits, dtype), random_normal({4096}, dtype, 2)})
      dtype == f32 ? check_quotients<float>(x, divisors, f32)
                   : check_quotients<double>(x, divisors, f64);
  }
}

KILN_KERNEL(divide_by_index, Ptr x, Ptr y, Index divisor) {
  const Value lanes = arange(0, 256);
  const Value dividend = load(x + lanes);
  store(y + lanes, dividend / cast(divisor, x.dtype()));
  store(y + 256 + lanes, dividend % cast(divisor, x.dtype()));
}

COMPILED_TEST("a division by an Index agrees with the interpreter at every edge") {
  std::vector<std::uint64_t> edges;
  for (const int bit : {0, 1, 2, 3, 7, 8, 15, 16, 30, 31, 32, 33, 62, 63}) {
    for (const int step : {-1, 0, 1}) edges.push_back((std::uint64_t{1} << bit) + step);
  }
  for (std::size_t i = edges.size(); i-- > 0;) edges.push_back(-edges[i]);
  std::mt19937_64 random(3);
  while (edges.size() < 256) {
    const std::uint64_t bits = random();
    edges.push_back(bits >> random() % 64);
  }
  for (const DType dtype : integer_dtypes) {
    const auto results = [&](Device device) {
      const Tensor x = from_bits(edges, dtype, device);
      const Tensor y = Tensor::empty({128, 512}, dtype, device);
      for (int i = 0; i < 128; ++i)
        divide_by_index[1](x, y.slice(0, i, i + 1), static_cast<std::int64_t>(edges[i]));
      return bits_of(y);
    };
    INFO(dtype.name());
    CHECK(std::ranges::equal(results(default_device()), results(Device::interpreter())));
  }
}

KILN_KERNEL(channel_of, Ptr y, Index start, Index size, Index channels) {
  const Value lanes = arange(0, 1024);
  store(y + lanes, (start + program_id(0) * 1024 + lanes) / size % channels * size);
}

DEVICE_TEST("index arithmetic is exact on both sides of 2^31, and below 0") {
  const Tensor y = Tensor::empty({1024}, i64);
  constexpr std::int64_t edge = std::int64_t{1} << 31;
  using Numbers = std::vector<std::int64_t>;
  for (const std::int64_t start :
       Numbers{0, edge - 1024, edge - 1023, edge, 2 * edge - 16, edge << 9, -512}) {
    for (const std::int64_t size : Numbers{48, 49, edge / 2, edge + 16}) {
      channel_of[1](y, start, size, 1000003);
      Values want;
      for (std::int64_t i = start; i < start + 1024; ++i) {
        const std::int64_t channel = i / size % 1000003;
        want.push_back(static_cast<double>(channel * size));
      }
      INFO("from ", start, " by ", size);
      CHECK(Values(y) == want);
    }
  }
}

KILN_KERNEL(number_rows, Ptr y, Index n, Index width) {
  const Value offsets = program_id(0) * 4096 + arange(0, 4096);
  store(y + offsets / width * width + offsets % width, offsets / width % 251, offsets < n);
}

GPU_TEST("a kernel with divisions fills a tensor of more than 2^31 elements") {
  constexpr std::int64_t width = 4096;
  constexpr std::int64_t rows = (1 << 19) + 3;
  const Tensor y = Tensor::zeros({rows, width}, u8);
  number_rows[rows](y, rows * width, width);
  for (const std::int64_t row : {rows / 2, rows - 4, rows - 3, rows - 1})
    CHECK(Values(y.slice(0, row, row + 1)) == Values(width, static_cast<double>(row % 251)));
}

}  // namespace
}  // namespace kiln::test
