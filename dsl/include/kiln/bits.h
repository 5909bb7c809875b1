/// @file
/// Functions on the bits of integers.
///
/// Each keeps its operand's dtype, and counts within that width. They are templates so that your
/// own function of the same name is preferred.
#pragma once

#include <kiln/value.h>

#pragma GCC visibility push(default)
namespace kiln {

namespace detail {
Value countr_zero(const Operand& x);
Value bit_reverse(const Operand& x);
Value mul_high(const Operand& a, const Operand& b);
}  // namespace detail

namespace math {

/// Counts the bits that are set.
template <class = void>
Value popcount(const Operand& x) {
  return detail::elementwise(Op::popcount, {x}, x.location);
}

/// Counts the zeros above the highest set bit. For 0 it returns the dtype's width.
template <class = void>
Value countl_zero(const Operand& x) {
  return detail::elementwise(Op::countl_zero, {x}, x.location);
}

/// Counts the zeros below the lowest set bit. For 0 it returns the dtype's width.
template <class = void>
Value countr_zero(const Operand& x) {
  return detail::countr_zero(x);
}

/// Reverses the order of the bits.
template <class = void>
Value bit_reverse(const Operand& x) {
  return detail::bit_reverse(x);
}

/// Returns the high half of the full product, whose low half is `a * b`.
template <class = void>
Value mul_high(const Operand& a, const Operand& b) {
  return detail::mul_high(a, b);
}

}  // namespace math
}  // namespace kiln
#pragma GCC visibility pop
