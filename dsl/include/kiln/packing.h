// Numbers of 4 bits, two to a byte: f4e2m1x2 and i4x2. docs/low_precision.md is the manual.
//
// Packing rounds to nearest even and saturates. Unpacking gives f32 or i8.
#pragma once

#include <kiln/value.h>

#include <array>

namespace kiln {

namespace detail {
Value pack(const Operand& x, DType dtype);
Value unpack(const Operand& packed);
Value pack_pair(const Operand& first, const Operand& second, DType dtype);
std::array<Value, 2> unpack_pair(const Operand& packed);
}  // namespace detail

// These are templates so that a program's own function of the same name is preferred.
namespace math {

/// In a `KILN_FORMULA`: one byte for each two neighbours in a row.
template <class = void>
Value pack(const Operand& x, DType dtype) {
  return detail::pack(x, dtype);
}
/// In a `KILN_FORMULA`: the elements of a packed tensor, whose rows are then twice as long.
template <class = void>
Value unpack(const Operand& packed) {
  return detail::unpack(packed);
}

/// The same for single bytes, in a kernel or in any formula.
template <class = void>
Value pack_pair(const Operand& first, const Operand& second, DType dtype) {
  return detail::pack_pair(first, second, dtype);
}
template <class = void>
std::array<Value, 2> unpack_pair(const Operand& packed) {
  return detail::unpack_pair(packed);
}

}  // namespace math
}  // namespace kiln
