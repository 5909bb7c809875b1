// What operations compute, on every device, against values worked out by hand.
#include "tests/support/testing.h"

namespace kiln::test {
namespace {

using Binary = Value (*)(const Value&, const Value&);
#define OF_A_AND_B(expression)                                                     \
  +[]([[maybe_unused]] const Value& a, [[maybe_unused]] const Value& b) -> Value { \
    return expression;                                                             \
  }

/// Computes both from memory and from constants, which the compiler folds.
void expect(Binary function, DType dtype, const Values& a, const Values& b,
            const Values& expected) {
  const std::vector inputs{Tensor::from(a, dtype), Tensor::from(b, dtype)};
  CHECK(Values(apply([&](const auto& x) { return function(x[0], x[1]); }, inputs, f64)) ==
        expected);
  const auto folded = [&](const std::vector<Value>&) {
    Value result = zeros({}, f64);
    for (std::size_t i = 0; i < a.size(); ++i) {
      result = where(arange(0, 512) == i, function(full({}, a[i], dtype), full({}, b[i], dtype)),
                     result);
    }
    return result;
  };
  CHECK(Values(apply(folded, inputs, f64)) == expected);
}

#define EXPECT(expression, dtype, ...)                  \
  do {                                                  \
    INFO(#expression, " in ", dtype);                   \
    expect(OF_A_AND_B(expression), dtype, __VA_ARGS__); \
  } while (false)

DEVICE_TEST("integer division") {
  const Values a{-7, 7, -7, 7, 5, INT32_MIN};
  const Values b{2, -2, -2, 2, 0, -1};
  EXPECT(a / b, i32, a, b, {-3, -3, 3, 3, 0, INT32_MIN});
  EXPECT(a % b, i32, a, b, {-1, 1, -1, 1, 5, 0});
  EXPECT(floor_div(a, b), i32, a, b, {-4, -4, 3, 3, 0, INT32_MIN});
  EXPECT(floor_mod(a, b), i32, a, b, {1, -1, -1, 1, 5, 0});
  EXPECT(cdiv(a, b), i32, a, b, {-3, -3, 4, 4, 0, INT32_MIN});
  EXPECT(a / b, u8, {255, 200, 9}, {255, 3, 0}, {1, 66, 0});
  EXPECT(cdiv(a, b), u8, {255, 0}, {2, 7}, {128, 0});
  EXPECT(a / b, i64, {-0x1p63, 0x1p40}, {-1, 3}, {-0x1p63, 366503875925});
}

DEVICE_TEST("shifts") {
  EXPECT(a >> b, i32, {-16, -16, 16, -16}, {2, 40, 32, -1}, {-4, -1, 0, -1});
  EXPECT(a >> b, u32, {0x80000000, 0x80000000}, {4, 32}, {0x08000000, 0});
  EXPECT(a << b, i32, {1, 1, 1}, {32, 31, -1}, {0, INT32_MIN, 0});
  EXPECT(cast(a, i8) << b, i64, {1, 1}, {256, 6}, {0, 64});
  EXPECT(a << 256, i8, {1}, {0}, {0});
}

DEVICE_TEST("integers wrap, and carry their sign in their type") {
  EXPECT(a + b, i8, {127, -128}, {1, -1}, {-128, 127});
  EXPECT(a - b, u16, {0}, {1}, {65535});
  EXPECT(abs(a), i8, {-128, -5}, {0, 0}, {-128, 5});
  for (const auto& [dtype, lowest] : {std::pair{i8, -128.0}, {i16, -32768.0}}) {
    for (const DType wider : {i16, i32}) {
      for (const Binary wraps :
           {OF_A_AND_B(-a), OF_A_AND_B(abs(a)), OF_A_AND_B(a / b), OF_A_AND_B(a * -1)}) {
        const std::vector inputs{Tensor::full({1}, lowest, dtype), Tensor::full({1}, -1, dtype)};
        CHECK(Values(apply([&](const auto& x) { return wraps(x[0], x[1]); }, inputs, wider)) ==
              Values{lowest});
      }
    }
  }
  EXPECT(a + 1 > a, i32, {INT32_MAX, 0}, {0, 0}, {0, 1});
  EXPECT(maximum(a, b), u32, {0xffffffff}, {1}, {0xffffffff});
  EXPECT(cast(a, u8) > cast(b, i8), i32, {200}, {-1}, {1});
  EXPECT(~a ^ (a & b) ^ (a | b), i16, {12}, {10}, {-11});
  EXPECT(fma(a, b, 1), i8, {16, 3}, {16, 4}, {1, 13});
  EXPECT(pow(a, b), i32, {2, -3, 7, 2, -1, 1, 0}, {31, 3, 0, -1, -3, -2, 0},
         {INT32_MIN, -27, 1, 0, -1, 1, 1});
  EXPECT(pow(a, 3), u8, {3, 7}, {0, 0}, {27, 87});
}

DEVICE_TEST("a boolean means non-zero") {
  EXPECT(a + b, boolean, {0, 1, 1}, {0, 0, 1}, {0, 1, 1});
  EXPECT(a < b, boolean, {0, 1}, {1, 0}, {1, 0});
  EXPECT(!a, f32, {0, nan, 0.5}, {0, 0, 0}, {1, 0, 0});
  EXPECT(cast(a, boolean), i32, {256, 0}, {0, 0}, {1, 0});
  const Tensor bytes = from_bits({0, 1, 2, 0x80}, boolean);
  CHECK(Values(apply([](const auto& x) { return x[0]; }, {bytes}, i32)) == Values{0, 1, 1, 1});
}

DEVICE_TEST("maximum propagates NaN and fmax skips it") {
  const Values a{1, nan, 2, -0.0, 0.0, nan};
  const Values b{nan, 1, -inf, 0.0, -0.0, nan};
  for (const DType dtype : float_dtypes) {
    EXPECT(maximum(a, b), dtype, a, b, {nan, nan, 2, 0.0, 0.0, nan});
    EXPECT(minimum(a, b), dtype, a, b, {nan, nan, -inf, -0.0, -0.0, nan});
    EXPECT(fmax(a, b), dtype, a, b, {1, 1, 2, 0.0, 0.0, nan});
    EXPECT(fmin(a, b), dtype, a, b, {1, 1, -inf, -0.0, -0.0, nan});
  }
  EXPECT(clamp(a, -1, b), f32, {-5, 5, nan, 0}, {2, 2, 2, -3}, {-1, 2, nan, -3});
}

DEVICE_TEST("floats keep NaN, signed zeros and subnormals") {
  EXPECT(a != b, f32, {nan, 0.0}, {nan, -0.0}, {1, 0});
  EXPECT(a >= b, f16, {nan, inf}, {0, inf}, {0, 1});
  EXPECT(-a, bf16, {0.0, 0x1p-133}, {0, 0}, {-0.0, -0x1p-133});
  EXPECT(a * b, f32, {0x1p-126, -1, inf}, {0x1p-20, 0, 0}, {0x1p-146, -0.0, nan});
  EXPECT(a / b, f32, {1, -1, 1, 0x1p-149}, {3, 0, 0x1p127, 0x1p-148},
         {1.0F / 3, -inf, 0x1p-127, 0.5});
  EXPECT(sqrt(a), f32, {2, -0.0, -1, 0x1p-148}, {0, 0, 0, 0},
         {std::sqrt(2.0F), -0.0, nan, 0x1p-74});
  EXPECT(round(a), f32, {0.5, 1.5, 2.5, -0.3}, {0, 0, 0, 0}, {0, 2, 2, -0.0});
  EXPECT(floor(a) + ceil(b), f64, {-1.5, 2.5}, {-1.5, 2.5}, {-3, 5});
  EXPECT(where(a > 0, sqrt(a), 0), f32, {-1, 4}, {0, 0}, {0, 2});
}

DEVICE_TEST("float remainders are exact") {
  // The compiler knows that the dividend is not infinite and that the divisor is not 0.
  EXPECT(cast(cast(a, u8), f32) % full({}, nan, f32), f32, {5}, {0}, {nan});
  EXPECT(where(cast(cast(a, u8), f64) % (abs(b) + 1) < 9, 1.0, 2.0), f64, {5, 5}, {nan, 2}, {2, 1});
  EXPECT(a % b, f32, {0x1p100, -7.5, 1, 3}, {3, 2, 0, inf}, {1, -1.5, nan, 3});
  EXPECT(floor_mod(a, b), f64, {-7.5, 4, -4, 1}, {2, -2, 2, 0}, {0.5, -0.0, 0.0, nan});
  EXPECT(floor_div(a, b), f64, {1, -7.5, 1, -0.0, -1, 1}, {0.1, 2, 0, 3, inf, 4},
         {9, -4, inf, -0.0, -1, 0});
}

DEVICE_TEST("16-bit operations round once, and weak values are not rounded first") {
  EXPECT(a * 0.01, bf16, {-7}, {0}, {-0.06982421875});
  EXPECT(a * b + 0x1p-10, bf16, {1.0078125}, {1.0078125}, {1.015625});
  EXPECT(a * 1e6 / b, f16, {0x1p-10}, {1}, {976.5});
  EXPECT(a * where(b > 0, 0.1, 1), f64, {1}, {1}, {0.1});
  EXPECT(cast(cast(a, f16), f32), f32, {1.0001}, {0}, {1});
}

DEVICE_TEST("casts saturate and round once") {
  const Values none(4, 0);
  EXPECT(cast(cast(a, f8e4m3), f32), f32, {448, 500, -1e4, nan}, none, {448, 448, -448, nan});
  EXPECT(cast(a, i8), f32, {300, -inf, nan, -1.9}, none, {127, -128, 0, -1});
  EXPECT(cast(a, u64), f64, {-5, inf, nan, 0x1p63}, none, {0, 0x1p64, 0, 0x1p63});
  EXPECT(cast(a, bf16), f64, {1 + 0x1p-8 + 0x1p-40, 1 + 0x1p-8, 1e300, -1e-300}, none,
         {1 + 0x1p-7, 1, inf, -0.0});
  EXPECT(bitcast(a, i32), f32, {1, -0.0, 0, 2}, none, {0x3f800000, INT32_MIN, 0, 0x40000000});
}

/// For each float dtype, values next to its ties and limits; for integers, next to powers of two.
std::vector<std::uint64_t> awkward_bits(DType dtype) {
  std::vector<std::uint64_t> bits;
  if (dtype.size() <= 2) {
    for (std::uint64_t i = 0; i < (dtype == boolean ? 2U : 1U << dtype.bits()); ++i)
      bits.push_back(i);
    return bits;
  }
  for (int exponent = dtype.is_float() ? -152 : 0; exponent < (dtype.is_float() ? 130 : 64);
       ++exponent) {
    for (const int tie : {0, 3, 4, 8, 11, 24}) {
      for (const double lead : {1.0, -1.0, 1.75, 2 - std::ldexp(2, -tie)}) {
        const double value = std::ldexp(lead + (tie == 0 ? 0 : std::ldexp(1, -tie)), exponent);
        for (const std::uint64_t step : {-1, 0, 1})
          bits.push_back(Number(value).encode(dtype) + step);
      }
    }
  }
  return bits;
}

COMPILED_TEST("every cast agrees with the host's") {
  for (const DType from : all_dtypes) {
    const std::vector<std::uint64_t> bits = awkward_bits(from);
    const Tensor source = from_bits(bits, from);
    for (const DType to : all_dtypes) {
      if (to == from) continue;
      const auto got = bits_of(apply([&](const auto& x) { return cast(x[0], to); }, {source}, to));
      const auto is_nan = [&](std::uint64_t x) {
        return std::isnan(Number::decode(x, to).to_double());
      };
      for (std::size_t i = 0; i < bits.size(); ++i) {
        const std::uint64_t want = Number::decode(bits[i], from).encode(to);
        if (got[i] == want || (is_nan(got[i]) && is_nan(want))) continue;
        FAIL_CHECK(fmt::format("{} {:#x} to {} gave {:#x}, not {:#x}", from.name(), bits[i],
                               to.name(), got[i], want));
        break;
      }
    }
  }
}

KILN_KERNEL(square_minus_one, Ptr x) {
  auto v = load(x);
  store(x, v * v - 1);
}

COMPILED_TEST("multiply-add fuses unless that is forbidden") {
  const auto result = [](bool fuse) {
    const Tensor x = Tensor::full({1}, 1 + 0x1p-13, f32);
    square_minus_one[1].fuse_multiply_add(fuse)(x);
    return Values(x);
  };
  CHECK(result(true) == Values{0x1p-12 + 0x1p-26});
  CHECK(result(false) == Values{0x1p-12});
}

KILN_KERNEL(mixture, Ptr x, Ptr y, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto v = load(x + offsets, offsets < n);
  store(y + offsets, v * sin(v) + tanh(v) * erf(v) - v / 3, offsets < n);
}

DEVICE_TEST("a result has the same bits at any size, position, alignment and block size") {
  const Tensor x = random_normal({3000}, f32, 1);
  const Tensor first = Tensor::empty_like(x);
  mixture[3](x, first, 3000, 1024);
  for (const auto& [start, block_size] : {std::pair{1, 1024}, {4, 64}, {1003, 2048}}) {
    const Tensor y = Tensor::empty({2999 - start}, f32);
    mixture[cdiv(y.numel(), block_size)](x.slice(0, start, 2999), y, y.numel(), block_size);
    CHECK(bits_of(y) == bits_of(first.slice(0, start, 2999)));
  }
}

}  // namespace
}  // namespace kiln::test
