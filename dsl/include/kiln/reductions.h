/// @file
/// Reductions, scans and sorting. Each works in an order that is the same on every run.
///
/// A reduction drops its axis, and a negative axis counts from the end. Without an axis it reduces
/// the whole tile, or in a formula the row (see rows.h). It leaves out the elements whose mask is
/// false.
///
///     auto row_totals = sum(tile, 1, columns < n);
#pragma once

#include <kiln/error.h>
#include <kiln/value.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// Several tiles that are reduced or scanned together.
using Tiles = std::vector<Value>;

/// A function that combines an earlier element with a later one.
using Combine = std::function<Value(const Value&, const Value&)>;
/// A `Combine` for several tiles, where an element has one value from each tile.
using CombineTiles = std::function<Tiles(const Tiles&, const Tiles&)>;

// Declares a reduction with the parameters that all of them share.
#define KILN_REDUCTION(name)                                                                     \
  Value name(const Value& x, std::optional<int> axis = std::nullopt, const Operand& mask = true, \
             Location at = Location::current())

/// Adds the elements along `axis`. 16-bit floats give f32. Integers and booleans give i64, but u64
/// stays u64. reductions.h has the rules for the axis and the mask.
KILN_REDUCTION(sum);
///@{
/// Returns the largest or smallest element along `axis`, or NaN if any element is NaN. With no
/// elements, `max` returns the dtype's lowest value and `min` its highest.
KILN_REDUCTION(max);
KILN_REDUCTION(min);
///@}
///@{
/// Returns the first index of the `max` or the `min`, as an i64. With no elements it returns -1.
KILN_REDUCTION(argmax);
KILN_REDUCTION(argmin);
///@}

#undef KILN_REDUCTION

///@{
/// Fails to compile, with advice to use `maximum` or `minimum`. Without this overload,
/// `max(x, 0.5)` would reduce along axis 0.
template <class Other>
  requires std::is_floating_point_v<Other> || std::is_base_of_v<Value, Other>
Value max(const Value& x, const Other&) {
  static_assert(sizeof(Other) == 0, "max(x, axis) reduces; the larger of two is maximum(a, b)");
  return x;
}
template <class Other>
  requires std::is_floating_point_v<Other> || std::is_base_of_v<Value, Other>
Value min(const Value& x, const Other&) {
  static_assert(sizeof(Other) == 0, "min(x, axis) reduces; the smaller of two is minimum(a, b)");
  return x;
}
///@}

///@{
/// Reduces with `combine`, which must be associative and commutative, and is traced on scalars.
/// With no elements the result is 0.
///
///     auto product = reduce(x, 0, [](const Value& a, const Value& b) { return a * b; });
Value reduce(const Value& x, std::optional<int> axis, const Combine& combine,
             const Operand& mask = true, Location at = Location::current());
Tiles reduce(const Tiles& tiles, std::optional<int> axis, const CombineTiles& combine,
             const Operand& mask = true, Location at = Location::current());
///@}

/// The direction of a scan.
enum class Scan : std::uint8_t {
  forward,  ///< From the first element to the last.
  reverse   ///< From the last element to the first.
};

///@{
/// Combines each element with all of those before it. `combine` must be associative, and is traced
/// on tiles.
///
///     auto larger = [](const Value& a, const Value& b) { return maximum(a, b); };
///     auto running_max = associative_scan(x, 0, larger);
Value associative_scan(const Value& x, int axis, const Combine& combine,
                       Scan direction = Scan::forward, Location at = Location::current());
Tiles associative_scan(const Tiles& tiles, int axis, const CombineTiles& combine,
                       Scan direction = Scan::forward, Location at = Location::current());
///@}
///@{
/// Returns the inclusive cumulative sum or product, in the dtype that `sum` gives.
Value cumsum(const Value& x, int axis = 0, Scan direction = Scan::forward,
             Location at = Location::current());
Value cumprod(const Value& x, int axis = 0, Scan direction = Scan::forward,
              Location at = Location::current());
///@}

/// The order of a sort.
enum class Sort : std::uint8_t {
  ascending,  ///< The lowest element comes first.
  descending  ///< The highest element comes first.
};

/// Sorts along `axis`. NaN counts as the highest value, and -0 as below 0.
Value sort(const Value& x, int axis = -1, Sort order = Sort::ascending,
           Location at = Location::current());
/// Returns the i64 indices that sort `x`. Equal elements keep their order.
Value argsort(const Value& x, int axis = -1, Sort order = Sort::ascending,
              Location at = Location::current());
/// Returns the `k` highest elements along `axis`, highest first. `k` must be a power of two.
Value topk(const Value& x, int k, int axis = -1, Location at = Location::current());
/// Returns the indices of the elements of `topk`. Among equal elements, the lowest index is first.
Value argtopk(const Value& x, int k, int axis = -1, Location at = Location::current());

/// Counts how often each integer from 0 to `bins - 1` occurs, as i64. Other values are left out.
Value histogram(const Value& x, std::int64_t bins, const Operand& mask = true,
                Location at = Location::current());

}  // namespace kiln
#pragma GCC visibility pop
