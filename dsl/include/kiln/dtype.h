/// @file
/// The element types of tensors and tiles, and their promotion.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)
namespace kiln {

/// An element type, held as a plain value such as `kiln::f32`, `kiln::bf16` or `kiln::i8`.
class DType {
 public:
  /// Identifies a dtype, for use in a `switch` or as an index.
  enum class Code : std::uint8_t {
    boolean,   ///< A truth value in one byte.
    i8,        ///< A signed integer of 8 bits.
    i16,       ///< A signed integer of 16 bits.
    i32,       ///< A signed integer of 32 bits.
    i64,       ///< A signed integer of 64 bits.
    u8,        ///< An unsigned integer of 8 bits.
    u16,       ///< An unsigned integer of 16 bits.
    u32,       ///< An unsigned integer of 32 bits.
    u64,       ///< An unsigned integer of 64 bits.
    f8e4m3,    ///< An fp8 with 4 exponent bits.
    f8e5m2,    ///< An fp8 with 5 exponent bits.
    f16,       ///< IEEE half precision.
    bf16,      ///< bfloat16.
    f32,       ///< IEEE single precision.
    f64,       ///< IEEE double precision.
    f8e8m0,    ///< A power of two in one byte.
    f4e2m1x2,  ///< Two 4-bit floats.
    i4x2       ///< Two 4-bit signed integers.
  };

  /// Makes the dtype that `code` identifies.
  constexpr explicit DType(Code code) : code_(code) {}

  /// Parses a `name()`, or a name from PyTorch, NumPy or Triton such as "half" or "torch.bfloat16".
  /// Case is ignored. Throws if there is no such dtype.
  static DType parse(std::string_view name);

  /// Returns the enumerator that identifies this dtype.
  constexpr Code code() const { return code_; }
  /// Returns a name such as "bf16".
  std::string_view name() const;

  /// Returns the size of an element in memory, in bytes.
  constexpr int size() const {
    constexpr std::array sizes{1, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8, 1, 1, 1};
    return sizes[static_cast<std::size_t>(code_)];
  }
  /// Returns the size of an element in memory, in bits.
  constexpr int bits() const { return 8 * size(); }

  ///@{
  /// Classifies the dtype. `boolean` is not an integer, and the fp8 dtypes are `f8e4m3` and
  /// `f8e5m2`.
  constexpr bool is_signed_integer() const { return code_ >= Code::i8 && code_ <= Code::i64; }
  constexpr bool is_unsigned_integer() const { return code_ >= Code::u8 && code_ <= Code::u64; }
  constexpr bool is_integer() const { return is_signed_integer() || is_unsigned_integer(); }
  constexpr bool is_float() const { return code_ >= Code::f8e4m3 && code_ <= Code::f64; }
  constexpr bool is_fp8() const { return is_float() && size() == 1; }
  ///@}
  /// Returns whether this is one of `encoded_dtypes`, which are neither integers nor floats.
  constexpr bool is_encoded() const { return code_ >= Code::f8e8m0; }
  /// Returns whether an element is a byte that holds two numbers.
  constexpr bool is_packed() const { return code_ >= Code::f4e2m1x2; }

  /// Compares the codes.
  friend constexpr bool operator==(DType, DType) = default;

 private:
  Code code_;
};

/// A truth value in one byte. Any non-zero byte is true.
inline constexpr DType boolean{DType::Code::boolean};
///@{
/// The signed integers. Overflow wraps.
inline constexpr DType i8{DType::Code::i8};
inline constexpr DType i16{DType::Code::i16};
inline constexpr DType i32{DType::Code::i32};
inline constexpr DType i64{DType::Code::i64};
///@}
///@{
/// The unsigned integers. Overflow wraps.
inline constexpr DType u8{DType::Code::u8};
inline constexpr DType u16{DType::Code::u16};
inline constexpr DType u32{DType::Code::u32};
inline constexpr DType u64{DType::Code::u64};
///@}
///@{
/// The fp8 dtypes, named after their exponent and mantissa bits. Cast them before any arithmetic.
inline constexpr DType f8e4m3{DType::Code::f8e4m3};
inline constexpr DType f8e5m2{DType::Code::f8e5m2};
///@}
///@{
/// IEEE half precision and bfloat16. Each operation is computed in f32 and rounded once.
inline constexpr DType f16{DType::Code::f16};
inline constexpr DType bf16{DType::Code::bf16};
///@}
///@{
/// IEEE single and double precision.
inline constexpr DType f32{DType::Code::f32};
inline constexpr DType f64{DType::Code::f64};
///@}
/// The scale of the MX formats: a power of two from 2^-127 to 2^127, or NaN.
inline constexpr DType f8e8m0{DType::Code::f8e8m0};
///@{
/// Two 4-bit floats or two 4-bit signed integers in a byte. The first is in the low half.
inline constexpr DType f4e2m1x2{DType::Code::f4e2m1x2};
inline constexpr DType i4x2{DType::Code::i4x2};
///@}

/// The dtypes that can be cast to one another.
inline constexpr std::array all_dtypes{boolean, i8,     i16,    i32, i64,  u8,  u16, u32,
                                       u64,     f8e4m3, f8e5m2, f16, bf16, f32, f64};
/// The dtypes that take no arithmetic. They are only stored, moved, encoded and decoded.
inline constexpr std::array encoded_dtypes{f8e8m0, f4e2m1x2, i4x2};
/// The number of dtypes. Every `DType::Code` is below it.
inline constexpr int dtype_count = all_dtypes.size() + encoded_dtypes.size();

/// Returns the dtype that has the layout of the C++ type `T`.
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

/// Returns the dtype of an operation on values of dtypes `a` and `b`. Throws if there is none, as
/// for `u64` with a signed integer.
DType promote(DType a, DType b);

/// Writes the dtype's name.
std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace kiln
#pragma GCC visibility pop
