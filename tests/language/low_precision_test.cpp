// The encoded dtypes: scales that are powers of two, and numbers of 4 bits.
#include <numeric>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using Bits = std::vector<std::uint64_t>;
using Inputs = const std::vector<Value>&;

KILN_FORMULA(packed_as, Value x, DType dtype) { return pack(x, dtype); }
KILN_FORMULA(unpacked, Value x) { return unpack(x); }
KILN_FORMULA(unpacked_times, Value x, Value factor) { return unpack(x) * factor; }

Bits every_byte() {
  Bits bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  return bytes;
}

DEVICE_TEST("each byte unpacks to its two numbers, low half first, and packs again") {
  const Values floats{0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
  const Values integers{0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
  for (const DType dtype : {f4e2m1x2, i4x2}) {
    const Values& numbers = dtype == i4x2 ? integers : floats;
    Values want;
    for (const std::uint64_t byte : every_byte())
      want.insert(want.end(), {numbers[byte & 15], numbers[byte >> 4]});
    const Tensor bytes = from_bits(every_byte(), dtype);
    const Tensor wide = unpacked(bytes.reshape({8, 32}));
    CHECK(wide.shape() == Shape{8, 64});
    CHECK(wide.dtype() == (dtype == i4x2 ? i8 : f32));
    CHECK(Values(wide) == want);
    CHECK(Values(unpacked_times(bytes, Tensor::full({512}, 1, f32))) == want);
    CHECK(Values(unpacked.over(0)(bytes.reshape({8, 32}).transpose(0, 1)).transpose(0, 1)) == want);
    CHECK(bits_of(packed_as(wide, dtype)) == every_byte());
    const auto swapped_twice = [&](Inputs v) {
      const auto [low, high] = unpack_pair(v[0]);
      const auto [first, second] = unpack_pair(pack_pair(high, low, dtype));
      return pack_pair(second, first, dtype);
    };
    CHECK(bits_of(apply(swapped_twice, {bytes}, dtype)) == every_byte());
  }
}

KILN_FORMULA(unpacked_bytes, Value x) { return unpack(bitcast(x, i4x2)); }
KILN_FORMULA(interleaved, Value a, Value b) { return unpack(pack_pair(a, b, i4x2)); }
KILN_FORMULA(round_trip, Value x) { return unpack(pack(x, i4x2)); }
KILN_FORMULA(pairs_of_low_halves, Value x) { return sum(unpack_pair(x)[0], Groups{2}); }

DEVICE_TEST("a row is twice as long as the inputs that are unpacked, whatever their dtype") {
  const Values counting{0, 1, 2, 3, 4, 5, 6, 7};
  const Tensor x = Tensor::from(counting, f32);
  const Tensor packed = packed_as(x, i4x2);
  CHECK(Values(unpacked_bytes(packed.bitcast(u8))) == counting);
  CHECK(Values(interleaved(x.slice(0, 0, 8, 2), x.slice(0, 1, 8, 2))) == counting);
  CHECK(Values(round_trip(x)) == counting);
  CHECK(Values(pairs_of_low_halves(packed)) == Values{2, 10});
  for (const std::int64_t width : {1, 8}) {
    const Tensor products = unpacked_times(packed, Tensor::full({3, width}, 1, f32));
    CHECK(products.shape() == Shape{3, 8});
    CHECK(Values(products.select(0, 2)) == counting);
  }
  CHECK_ERROR(unpacked_times(packed, Tensor::zeros({3, 6}, f32)), "'factor'", "[3, 6]");
}

DEVICE_TEST("packing rounds ties to even, and saturates") {
  for (const DType wide : {bf16, f32, f64}) {
    const auto rounded = [&](const Values& values, DType dtype) {
      return Values(unpacked(packed_as(Tensor::from(values, wide), dtype)));
    };
    CHECK(rounded({0.25, 0.26, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 5.1, 7, -0.1, -inf}, f4e2m1x2) ==
          Values{0, 0.5, 1, 1, 2, 2, 4, 4, 6, 6, -0.0, -6});
    CHECK(rounded({0.5, 1.5, -2.5, 6.6, 9, -9, inf, nan}, i4x2) ==
          Values{0, 2, -2, 7, 7, -8, 7, 0});
  }
}

DEVICE_TEST("an f8e8m0 is a power of two, and a cast to it rounds as the host's does") {
  const auto unchanged = [](Inputs v) { return v[0]; };
  Values powers;
  for (int code = 0; code < 255; ++code) powers.push_back(std::ldexp(1.0, code - 127));
  powers.push_back(nan);
  const Tensor codes = from_bits(every_byte(), f8e8m0);
  CHECK(Values(codes) == powers);
  CHECK(Values(apply(unchanged, {codes}, f32)) == powers);
  CHECK(Values(codes.to(f32)) == powers);
  CHECK(bits_of(codes.to(f32).to(f8e8m0)) == every_byte());

  const Values given{0, 1.49, 1.5, -3, 3e38, inf, 1e-45};
  const Bits want{0, 127, 128, 129, 255, 255, 0};
  CHECK(bits_of(apply(unchanged, {Tensor::from(given, f32)}, f8e8m0)) == want);
  CHECK(bits_of(Tensor::from(given, f8e8m0)) == want);
}

DEVICE_TEST("encoded bytes are copied and filled in any layout") {
  for (const DType dtype : encoded_dtypes) {
    const Tensor bytes = from_bits({1, 2, 3, 4, 5, 6}, dtype).reshape({2, 3});
    CHECK(bits_of(bytes.transpose(0, 1).clone()) == Bits{1, 4, 2, 5, 3, 6});
    CHECK(bits_of(ops::concat({bytes, bytes.slice(1, 0, 1)}, 1)) == Bits{1, 2, 3, 1, 4, 5, 6, 4});
    bytes.select(1, 1).fill(0);
    CHECK(bits_of(bytes) == Bits{1, 0, 3, 4, 0, 6});
  }
}

KILN_KERNEL(misuse_bytes, Ptr x, int how) {
  const Value tile = load(x + arange(0, 256));
  const Value square = reshape(tile, {16, 16});
  const std::array<std::function<void()>, 8> misuses{
      [&] { tile + tile; },         [&] { exp(tile); },
      [&] { ~(tile < tile); },      [&] { sum(tile); },
      [&] { cumsum(tile, 0); },     [&] { sort(tile); },
      [&] { dot(square, square); }, [&] { atomic_add(x + arange(0, 256), tile); }};
  misuses.at(how)();
}

TEST_CASE("arithmetic on encoded bytes is an error on the caller's line") {
  for (const DType dtype : encoded_dtypes) {
    const Tensor bytes = Tensor::zeros({256}, dtype);
    for (int how = 0; how < 8; ++how) {
      INFO(how);
      CHECK_ERROR(misuse_bytes[1](bytes, how), "low_precision_test.cpp", std::string(dtype.name()));
    }
    CHECK_ERROR(ops::relu(bytes), std::string(dtype.name()));
    CHECK_ERROR(ops::matmul(bytes, bytes), std::string(dtype.name()));
  }
  CHECK_ERROR(Tensor::zeros({4}, i4x2).to(f32), "i4x2", "unpack");
  CHECK_ERROR(Tensor::zeros({4}, f32).to(f4e2m1x2), "f4e2m1x2", "pack");
  CHECK_ERROR(packed_as(Tensor::zeros({2, 5}, f32), i4x2), "packed_as", "2", "5");
  CHECK_ERROR(packed_as(Tensor::zeros({4}, f32), i8), "f4e2m1x2 or i4x2, not i8");
  CHECK_ERROR(unpacked(Tensor::zeros({4}, u8)), "f4e2m1x2 or i4x2, not u8");
}

}  // namespace
}  // namespace kiln::test
