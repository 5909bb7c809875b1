// The layouts of the floats that are narrower than f32.
#pragma once

#include <kiln/dtype.h>

#include <cstdint>

namespace kiln {

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  /// The bits of the largest finite value.
  std::uint32_t largest;
  /// Whether a cast turns what is too large into `largest` rather than infinity.
  bool saturates;
  /// Whether `largest + 1` is infinity. Without one, it is NaN.
  bool has_infinity;

  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr std::uint32_t sign() const { return 1U << (exponent_bits + mantissa_bits); }
  constexpr std::uint32_t nan() const { return sign() - 1; }
  /// The bits of what a cast makes of a magnitude that is too large.
  constexpr std::uint32_t overflow() const { return saturates ? largest : largest + 1; }
};

/// The first bit of an f32's mantissa. As in PyTorch, a cast to f8e8m0 drops the sign and rounds up
/// from here, but for 2^-127, which has this bit alone.
inline constexpr std::uint32_t half_binade = 1U << 22;

constexpr FloatFormat format_of(DType narrow) {
  if (narrow == f8e4m3) return {4, 3, 0x7e, true, false};
  if (narrow == f8e5m2) return {5, 2, 0x7b, true, true};
  if (narrow == f16) return {5, 10, 0x7bff, false, true};
  return {8, 7, 0x7f7f, false, true};
}

}  // namespace kiln
