#include "tests/support/testing.h"

namespace kiln::test {
namespace {

double rounded(Number number, DType dtype) {
  return Number::decode(number.encode(dtype), dtype).to_double();
}

TEST_CASE("narrow floats have their published encodings") {
  CHECK(Number(1.0).encode(f16) == 0x3c00);
  CHECK(Number(-65504).encode(f16) == 0xfbff);
  CHECK(Number(0x1p-24).encode(f16) == 0x0001);
  CHECK(Number(3.140625).encode(bf16) == 0x4049);
  CHECK(Number(0x1p-133).encode(bf16) == 0x0001);
  CHECK(Number(448).encode(f8e4m3) == 0x7e);
  CHECK(Number(0x1p-9).encode(f8e4m3) == 0x01);
  CHECK(Number(57344).encode(f8e5m2) == 0x7b);
  CHECK(Number(-0.0).encode(f8e5m2) == 0x80);
  CHECK(std::isnan(Number::decode(0xff, f8e4m3).to_double()));
  CHECK(Number::decode(0xfc, f8e5m2).to_double() == -inf);
}

TEST_CASE(
    "between any two neighbours of a narrow float, rounding is to the nearer, then the even") {
  for (const DType dtype : {f8e4m3, f8e5m2, f16, bf16}) {
    int wrong = 0;
    for (std::uint64_t bits = 0;; ++bits) {
      const double low = Number::decode(bits, dtype).to_double();
      const double high = Number::decode(bits + 1, dtype).to_double();
      if (!std::isfinite(high)) break;
      const double middle = (low + high) / 2;
      wrong += static_cast<int>(Number(low).encode(dtype) != bits ||
                                Number(std::nextafter(middle, 0)).encode(dtype) != bits ||
                                Number(middle).encode(dtype) != bits + bits % 2 ||
                                Number(std::nextafter(middle, inf)).encode(dtype) != bits + 1);
    }
    CHECK_MESSAGE(wrong == 0, dtype);
  }
}

TEST_CASE("16-bit floats overflow and fp8 saturates") {
  CHECK(rounded(65519.9, f16) == 65504);
  CHECK(rounded(65520, f16) == inf);
  CHECK(rounded(-1e300, bf16) == -inf);
  CHECK(rounded(500, f8e4m3) == 448);
  CHECK(rounded(-inf, f8e4m3) == -448);
  CHECK(rounded(inf, f8e5m2) == 57344);
  CHECK(std::isnan(rounded(nan, f8e4m3)));
  CHECK(same(rounded(-1e-320, f16), -0.0));
}

TEST_CASE("an integer is rounded to a float once") {
  const std::int64_t above_tie = (std::int64_t{1} << 62) + (std::int64_t{1} << 54) + 1;
  CHECK(rounded(above_tie, bf16) == 0x1.02p62);
  CHECK(rounded(-above_tie + 1, bf16) == -0x1p62);
  CHECK(rounded(UINT64_MAX, f32) == 0x1p64);
}

TEST_CASE("a float is truncated and saturated to an integer, and an integer wraps") {
  CHECK(rounded(-2.9, i8) == -2);
  CHECK(rounded(300.0, i8) == 127);
  CHECK(rounded(-1.0, u32) == 0);
  CHECK(rounded(nan, i64) == 0);
  CHECK(Number(0x1p63).encode(i64) == INT64_MAX);
  CHECK(Number(0x1p63).encode(u64) == std::uint64_t{1} << 63);
  CHECK(rounded(300, i8) == 44);
  CHECK(rounded(nan, boolean) == 1);
}

TEST_CASE("fits") {
  CHECK(Number(-128).fits(i8));
  CHECK_FALSE(Number(128).fits(i8));
  CHECK_FALSE(Number(-1).fits(u64));
  CHECK(Number(UINT64_MAX).fits(u64));
  CHECK_FALSE(Number(UINT64_MAX).fits(i64));
  CHECK_FALSE(Number(1.5).fits(i32));
  CHECK_FALSE(Number(0x1p63).fits(i64));
}

TEST_CASE("host cdiv rounds up for either sign") {
  CHECK(std::vector{cdiv(7, 2), cdiv(-7, 2), cdiv(7, -2), cdiv(-7, -2), cdiv(0, 5)} ==
        std::vector<std::int64_t>{4, -3, -3, 4, 0});
  CHECK(cdiv(INT64_MAX, 2) == std::int64_t{1} << 62);
  CHECK_ERROR(cdiv(1, 0), "divisor is 0");
  CHECK(next_power_of_2(2880) == 4096);
  CHECK(next_power_of_2(0) == 1);
}

}  // namespace
}  // namespace kiln::test
