#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace kiln {

/// An element type, as a plain value: `kiln::f32`, `kiln::bf16`, `kiln::i8` and so on.
class DType {
 public:
  // clang-format off
  enum class Code : std::uint8_t {
    boolean, i8, i16, i32, i64, u8, u16, u32, u64, f8e4m3, f8e5m2, f16, bf16, f32, f64,
    f8e8m0, f4e2m1x2, i4x2
  };
  // clang-format on

  constexpr explicit DType(Code code) : code_(code) {}

  /// Reads `name()`, or a name from PyTorch, NumPy or Triton such as "half" or "torch.bfloat16", in
  /// any case. Throws if there is no such dtype.
  static DType parse(std::string_view name);

  constexpr Code code() const { return code_; }
  std::string_view name() const;

  /// Bytes an element in memory.
  constexpr int size() const {
    constexpr std::array sizes{1, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8, 1, 1, 1};
    return sizes[static_cast<std::size_t>(code_)];
  }
  constexpr int bits() const { return 8 * size(); }

  constexpr bool is_signed_integer() const { return code_ >= Code::i8 && code_ <= Code::i64; }
  constexpr bool is_unsigned_integer() const { return code_ >= Code::u8 && code_ <= Code::u64; }
  constexpr bool is_integer() const { return is_signed_integer() || is_unsigned_integer(); }
  constexpr bool is_float() const { return code_ >= Code::f8e4m3 && code_ <= Code::f64; }
  constexpr bool is_fp8() const { return is_float() && size() == 1; }
  /// Whether it is one of `encoded_dtypes`, which are neither integers nor floats.
  constexpr bool is_encoded() const { return code_ >= Code::f8e8m0; }
  /// Whether an element is a byte that holds two numbers.
  constexpr bool is_packed() const { return code_ >= Code::f4e2m1x2; }

  friend constexpr bool operator==(DType, DType) = default;

 private:
  Code code_;
};

inline constexpr DType boolean{DType::Code::boolean};
inline constexpr DType i8{DType::Code::i8};
inline constexpr DType i16{DType::Code::i16};
inline constexpr DType i32{DType::Code::i32};
inline constexpr DType i64{DType::Code::i64};
inline constexpr DType u8{DType::Code::u8};
inline constexpr DType u16{DType::Code::u16};
inline constexpr DType u32{DType::Code::u32};
inline constexpr DType u64{DType::Code::u64};
inline constexpr DType f8e4m3{DType::Code::f8e4m3};
inline constexpr DType f8e5m2{DType::Code::f8e5m2};
inline constexpr DType f16{DType::Code::f16};
inline constexpr DType bf16{DType::Code::bf16};
inline constexpr DType f32{DType::Code::f32};
inline constexpr DType f64{DType::Code::f64};
/// A power of two from 2^-127 to 2^127, or NaN: the scale of the MX formats.
inline constexpr DType f8e8m0{DType::Code::f8e8m0};
/// Two 4-bit floats or two 4-bit signed integers in a byte, the first in its low half.
inline constexpr DType f4e2m1x2{DType::Code::f4e2m1x2};
inline constexpr DType i4x2{DType::Code::i4x2};

/// The dtypes that can be cast to one another.
inline constexpr std::array all_dtypes{boolean, i8,     i16,    i32, i64,  u8,  u16, u32,
                                       u64,     f8e4m3, f8e5m2, f16, bf16, f32, f64};
/// Bytes that are only stored, moved, encoded and decoded.
inline constexpr std::array encoded_dtypes{f8e8m0, f4e2m1x2, i4x2};
/// Every `DType::Code` is below this.
inline constexpr int dtype_count = all_dtypes.size() + encoded_dtypes.size();

/// The dtype that is laid out as the C++ type `T`.
template <class T>
  requires(std::is_arithmetic_v<T> && sizeof(T) <= 8)
constexpr DType dtype_of() {
  constexpr std::size_t width = std::countr_zero(sizeof(T));
  if constexpr (std::is_same_v<T, bool>) {
    return boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? f32 : f64;
  } else if constexpr (std::is_signed_v<T>) {
    return std::array{i8, i16, i32, i64}[width];
  } else {
    return std::array{u8, u16, u32, u64}[width];
  }
}

/// The dtype of an operation on values of dtypes `a` and `b`. Throws if there is none.
DType promote(DType a, DType b);

std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace kiln
