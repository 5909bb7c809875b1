// Functions whose results are exact: those of a float's parts, and those of an integer's bits.
#include <bit>
#include <random>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using Bits = std::vector<std::uint64_t>;
using Inputs = const std::vector<Value>&;

/// The ends of each range, and random bits of every length.
Bits patterns(DType dtype, unsigned seed) {
  std::mt19937_64 generator(seed);
  const std::uint64_t ones = ~std::uint64_t{0} >> (64 - dtype.bits());
  Bits bits{0, 1, ones, ones >> 1, ones ^ ones >> 1, (ones ^ ones >> 1) + 1};
  for (const double value : {1.0, -1.0, 2.5, -2.5, inf, -inf})
    bits.push_back(Number(value).encode(dtype));
  for (int i = 0; i < 1500; ++i)
    bits.push_back((generator() & ones) >> (i % 2 == 0 ? 0 : generator() % dtype.bits()));
  return bits;
}

template <class T>
void check_parts() {
  constexpr DType dtype = dtype_of<T>();
  const Tensor x = from_bits(patterns(dtype, 1), dtype);
  const Tensor y = from_bits(patterns(dtype, 2), dtype);
  std::vector<int> exponents(x.numel());
  for (int i = 0; i < x.numel(); ++i)
    exponents[i] = i % 100 == 99 ? INT32_MIN : (i * 37 % 641 - 320) * (dtype == f64 ? 7 : 1);
  const Tensor n = Tensor::from(exponents, i32);
  const auto check = [&](const std::string& name, const std::function<Value(Inputs)>& traced,
                         const std::function<double(T, T, int)>& reference) {
    const std::vector<T> a = x.to_vector<T>();
    const std::vector<T> b = y.to_vector<T>();
    Values want;
    for (std::size_t i = 0; i < a.size(); ++i) want.push_back(reference(a[i], b[i], exponents[i]));
    INFO(name, " in ", dtype.name());
    CHECK(Values(apply(traced, {x, y, n}, f64)) == want);
  };
#define CHECK_AS_IN_CMATH(traced, reference)             \
  check(                                                 \
      #traced, [](Inputs v) -> Value { return traced; }, \
      [](T a, [[maybe_unused]] T b, [[maybe_unused]] int e) { return reference; })
  CHECK_AS_IN_CMATH(trunc(v[0]), std::trunc(a));
  CHECK_AS_IN_CMATH(copysign(v[0], v[1]), std::copysign(a, b));
  CHECK_AS_IN_CMATH(nextafter(v[0], v[1]), std::nextafter(a, b));
  CHECK_AS_IN_CMATH(nextafter(v[0], -v[0]), std::nextafter(a, -a));
  CHECK_AS_IN_CMATH(fdim(v[0], v[1]), std::fdim(a, b));
  CHECK_AS_IN_CMATH(ldexp(v[0], v[2]), std::ldexp(a, e));
  CHECK_AS_IN_CMATH(frexp(v[0]).mantissa, std::frexp(a, &e));
  CHECK_AS_IN_CMATH(frexp(v[0]).exponent, (std::frexp(a, &e), std::isfinite(a) ? e : 0));
  CHECK_AS_IN_CMATH(modf(v[0]).fraction, std::modf(a, &b));
  CHECK_AS_IN_CMATH(modf(v[0]).whole, (std::modf(a, &b), b));
  CHECK_AS_IN_CMATH(logb(v[0]), std::logb(a));
  CHECK_AS_IN_CMATH(fpclassify(v[0]), std::fpclassify(a));
  CHECK_AS_IN_CMATH(isnormal(v[0]), std::isnormal(a));
  CHECK_AS_IN_CMATH(isfinite(v[0]), std::isfinite(a));
  CHECK_AS_IN_CMATH(isinf(v[0]), std::isinf(a));
  CHECK_AS_IN_CMATH(isnan(v[0]), std::isnan(a));
  CHECK_AS_IN_CMATH(signbit(v[0]), std::signbit(a));
  CHECK_AS_IN_CMATH(sign(v[0]), (a > 0) - (a < 0));
#undef CHECK_AS_IN_CMATH
}

DEVICE_TEST("the functions of a float's parts give the bits that <cmath> does") {
  check_parts<float>();
  check_parts<double>();
}

KILN_ELEMENTWISE_N(2, neighbour_and_kind, Value x) { return {nextafter(x, inf), fpclassify(x)}; }

DEVICE_TEST("a 16-bit float has the neighbours and the subnormals of its own dtype") {
  for (const DType dtype : {f16, bf16}) {
    const Tensor x = from_bits({0, 1, 0x3c00, 0x8001, 0xbc00}, dtype);
    const auto [next, kind] = neighbour_and_kind(x);
    CHECK(bits_of(next) == Bits{1, 2, 0x3c01, 0x8000, 0xbbff});
    CHECK(Values(kind) == Values{FP_ZERO, FP_SUBNORMAL, FP_NORMAL, FP_SUBNORMAL, FP_NORMAL});
  }
}

KILN_ELEMENTWISE(blend, Value start, Value end, Value weight) { return lerp(start, end, weight); }

DEVICE_TEST("lerp is exact at both ends, and has a gradient for each operand") {
  const Tensor start = Tensor::full({3}, 1e8, f32);
  const Tensor end = Tensor::full({3}, 0.5, f32);
  const Tensor weight = Tensor::from(Values{0, 0.25, 1}, f32);
  CHECK(Values(blend(start, end, weight)) == Values{1e8, 7.5e7, 0.5});
  const std::vector<Tensor> gradients =
      blend.backward(Tensor::full({3}, 2, f32), end, start, weight);
  CHECK(Values(gradients[0]) == Values{2, 1.5, 0});
  CHECK(Values(gradients[1]) == Values{0, 0.5, 2});
  CHECK(Values(gradients[2]) == Values{2e8, 2e8, 2e8});
}

DEVICE_TEST("the functions of bits count within the width of each integer") {
  for (const DType dtype : integer_dtypes) {
    const int width = dtype.bits();
    const Bits a = patterns(dtype, 3);
    const Bits b = patterns(dtype, 4);
    const auto widened = [&](std::uint64_t bits) {
      const bool is_negative = dtype.is_signed_integer() && bits >> (width - 1) != 0;
      return bits - (is_negative ? __uint128_t{1} << width : 0);
    };
    std::array<Bits, 5> want;
    for (std::size_t i = 0; i < a.size(); ++i) {
      std::uint64_t reversed = 0;
      for (int bit = 0; bit < width; ++bit) reversed = reversed << 1 | (a[i] >> bit & 1);
      want[0].push_back(std::popcount(a[i]));
      want[1].push_back(width - std::bit_width(a[i]));
      want[2].push_back(std::min(std::countr_zero(a[i]), width));
      want[3].push_back(reversed);
      want[4].push_back(widened(a[i]) * widened(b[i]) << (128 - 2 * width) >> (128 - width));
    }
    const auto got = [&](const std::function<Value(Inputs)>& traced) {
      return bits_of(apply(traced, {from_bits(a, dtype), from_bits(b, dtype)}, dtype));
    };
    INFO(dtype.name());
    CHECK(got([](Inputs v) { return popcount(v[0]); }) == want[0]);
    CHECK(got([](Inputs v) { return countl_zero(v[0]); }) == want[1]);
    CHECK(got([](Inputs v) { return countr_zero(v[0]); }) == want[2]);
    CHECK(got([](Inputs v) { return bit_reverse(v[0]); }) == want[3]);
    CHECK(got([](Inputs v) { return mul_high(v[0], v[1]); }) == want[4]);
  }
}

TEST_CASE("the exact functions refuse the wrong kind of number, on the caller's line") {
  const auto on_floats = [](const std::function<Value(Inputs)>& traced) {
    apply(traced, {Tensor::zeros({1}, f32)}, f32);
  };
  CHECK_ERROR(on_floats([](Inputs v) { return popcount(v[0]); }), "exact_functions_test.cpp",
              "popcount", "integers, not f32");
  CHECK_ERROR(on_floats([](Inputs v) { return mul_high(v[0], 3); }), "exact_functions_test.cpp",
              "mul_high", "integers, not f32");
  CHECK_ERROR(on_floats([](Inputs v) { return ldexp(v[0], v[0]); }), "exact_functions_test.cpp",
              "the exponent must be an integer");
}

}  // namespace
}  // namespace kiln::test
