/// @file
/// Numbers on the host, and their conversions to and from every dtype.
#pragma once

#include <kiln/dtype.h>

#include <bit>
#include <cstdint>
#include <string>
#include <type_traits>

#pragma GCC visibility push(default)
namespace kiln {

/// A C++ type that stands for a number: an arithmetic type or an unscoped enum.
template <class T>
concept Numeric = std::is_arithmetic_v<T> || (std::is_enum_v<T> && std::is_convertible_v<T, int>);

/// A boolean, an integer or a float on the host, held exactly.
///
///     std::uint64_t bits = Number(1.5).encode(bf16);  // 0x3fc0
class Number {
 public:
  /// Converts from any C++ number. A float is held as a double.
  template <Numeric T>
  constexpr Number(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      dtype_ = f64;
      bits_ = std::bit_cast<std::uint64_t>(static_cast<double>(value));
    } else {
      bits_ = static_cast<std::uint64_t>(+value);
      if constexpr (std::is_same_v<T, bool>) dtype_ = boolean;
      if (value > T{} && bits_ >> 63 != 0) dtype_ = u64;
    }
  }

  /// Returns the number that the low bits of `bits` represent in `dtype`.
  static Number decode(std::uint64_t bits, DType dtype);

  /// Converts to `dtype` by the rules of `cast`, and returns the bits, zero-extended.
  std::uint64_t encode(DType dtype) const;

  /// Returns false if `dtype` is an integer type that cannot hold this number exactly.
  bool fits(DType dtype) const;

  /// Returns `boolean`, `i64` or `f64`, or `u64` for an integer of 2^63 or more.
  constexpr DType dtype() const { return dtype_; }

  /// Converts to a double, which may round a large integer.
  double to_double() const;
  /// Formats the number as text.
  std::string to_string() const;

 private:
  DType dtype_ = i64;
  std::uint64_t bits_ = 0;
};

}  // namespace kiln
#pragma GCC visibility pop
