/// @file
/// Reductions over the rows of a formula.
///
/// In a `KILN_FORMULA`, these functions and `sum(x)`, `max(x)`, `min(x)`, `argmax(x)` and
/// `argmin(x)` reduce the row of each element. The result broadcasts back over the row.
/// docs/formulas.md is the manual.
///
///     KILN_FORMULA(standardise, Value x) { return (x - mean(x)) * rsqrt(variance(x)); }
#pragma once

#include <kiln/value.h>

#include <concepts>
#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)
namespace kiln {

/// Makes a reduction take each run of `size` elements in a row, in place of the whole row.
///
///     auto scale = max(abs(x), Groups{128}) / 448;
struct Groups {
  /// Takes the size as any integer type.
  template <std::integral Size>
  constexpr explicit Groups(Size size) : size(static_cast<std::int64_t>(size)) {}

  std::int64_t size;  ///< The number of elements in a group.
};

namespace detail {
Value reduce_row(Op op, const Operand& x, std::optional<Groups> groups);
Value ask_row(Op op, const Operand& x, std::optional<Groups> groups = std::nullopt);
Value element_index(const Operand& x);
Value detach(const Operand& x);
}  // namespace detail

// The template keeps `sum(x, {})` for the overload that takes an axis.
#define KILN_GROUP_REDUCTION(name)                                 \
  Value name(const Operand& x, std::same_as<Groups> auto groups) { \
    return detail::reduce_row(Op::row_##name, x, groups);          \
  }

///@{
/// Reduces each group of a formula's row.
KILN_GROUP_REDUCTION(sum)
KILN_GROUP_REDUCTION(max)
KILN_GROUP_REDUCTION(min)
///@}
///@{
/// Returns the first index of each group's extreme, counted from the start of the group.
KILN_GROUP_REDUCTION(argmax)
KILN_GROUP_REDUCTION(argmin)
///@}

#undef KILN_GROUP_REDUCTION

// These are templates so that your own function of the same name is preferred.
namespace math {

#define KILN_ROW_REDUCTION(name)                                              \
  template <class = void>                                                     \
  Value name(const Operand& x, std::optional<Groups> groups = std::nullopt) { \
    return detail::reduce_row(Op::row_##name, x, groups);                     \
  }

/// Returns the mean of each row or group.
KILN_ROW_REDUCTION(mean)
/// Returns the mean of the squared deviations, with no correction. It stays accurate when the mean
/// is large.
KILN_ROW_REDUCTION(variance)
/// Returns `log(sum(exp(x)))`, without overflow.
KILN_ROW_REDUCTION(logsumexp)

#undef KILN_ROW_REDUCTION

/// Returns each element's index in its row or its group, as an i64. Several reduced dimensions
/// count in row-major order.
///
///     auto picked = sum(where(position(x) == target, x, 0));
template <class = void>
Value position(const Operand& x, std::optional<Groups> groups = std::nullopt) {
  return detail::ask_row(Op::row_position, x, groups);
}

/// Returns each element's row-major index in the whole call, as an i64. In a call on lists, the
/// elements of tensor `k` count from `k * 2^40`.
template <class = void>
Value element_index(const Operand& x) {
  return detail::element_index(x);
}

/// Returns the number of elements in a row, as an i64.
template <class = void>
Value row_length(const Operand& x) {
  return detail::ask_row(Op::row_length, x);
}

/// Returns `x`, but lets no gradient pass.
template <class = void>
Value detach(const Operand& x) {
  return detail::detach(x);
}

}  // namespace math
}  // namespace kiln
#pragma GCC visibility pop
