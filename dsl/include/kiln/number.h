#pragma once

#include <kiln/dtype.h>

#include <bit>
#include <cstdint>
#include <string>
#include <type_traits>

namespace kiln {

/// A C++ type that stands for a number: an arithmetic type or an unscoped enum.
template <class T>
concept Numeric = std::is_arithmetic_v<T> || (std::is_enum_v<T> && std::is_convertible_v<T, int>);

/// A number on the host, held exactly, and its conversions to and from every dtype.
class Number {
 public:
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

  /// The number that the low bits of `bits` stand for in `dtype`.
  static Number decode(std::uint64_t bits, DType dtype);

  /// The bits of this number in `dtype`, zero-extended, by the rules of `cast`.
  std::uint64_t encode(DType dtype) const;

  /// False if `dtype` is an integer type that cannot hold this number exactly.
  bool fits(DType dtype) const;

  /// `boolean`, `i64`, `f64`, or `u64` for an integer from 2^63 up.
  constexpr DType dtype() const { return dtype_; }

  double to_double() const;
  std::string to_string() const;

 private:
  DType dtype_ = i64;
  std::uint64_t bits_ = 0;
};

}  // namespace kiln
