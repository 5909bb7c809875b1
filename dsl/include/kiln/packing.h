/// @file
/// Packing and unpacking of `f4e2m1x2` and `i4x2`, which hold two 4-bit numbers in a byte.
///
/// Packing rounds to nearest even and saturates. Unpacking gives f32 or i8. docs/low_precision.md
/// is the manual.
#pragma once

#include <kiln/value.h>

#include <array>

#pragma GCC visibility push(default)
namespace kiln {

namespace detail {
Value pack(const Operand& x, DType dtype);
Value unpack(const Operand& packed);
Value pack_pair(const Operand& first, const Operand& second, DType dtype);
std::array<Value, 2> unpack_pair(const Operand& packed);
}  // namespace detail

// These are templates so that your own function of the same name is preferred.
namespace math {

/// Packs each two neighbours in a row into one byte. It works only in a `KILN_FORMULA`.
///
///     KILN_FORMULA(to_int4, Value x, Value scale) { return pack(x / scale, i4x2); }
template <class = void>
Value pack(const Operand& x, DType dtype) {
  return detail::pack(x, dtype);
}
/// Unpacks a tensor into rows of twice the length. It works only in a `KILN_FORMULA`.
template <class = void>
Value unpack(const Operand& packed) {
  return detail::unpack(packed);
}

/// Packs `first` and `second` into one byte. It works in a kernel and in any formula.
template <class = void>
Value pack_pair(const Operand& first, const Operand& second, DType dtype) {
  return detail::pack_pair(first, second, dtype);
}
/// Returns the two numbers in each byte. It works in a kernel and in any formula.
template <class = void>
std::array<Value, 2> unpack_pair(const Operand& packed) {
  return detail::unpack_pair(packed);
}

}  // namespace math
}  // namespace kiln
#pragma GCC visibility pop
