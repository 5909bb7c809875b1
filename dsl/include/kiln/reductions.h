// Reductions, scans and sorting. Each works in an order that is the same on every run.
#pragma once

#include <kiln/error.h>
#include <kiln/value.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>
#include <vector>

namespace kiln {

using Tiles = std::vector<Value>;

/// Takes an earlier element and a later one. With several tiles, an element is a value of each.
using Combine = std::function<Value(const Value&, const Value&)>;
using CombineTiles = std::function<Tiles(const Tiles&, const Tiles&)>;

/// A reduction drops its axis, of which a negative one counts from the end. With none, it takes the
/// whole tile, or in a formula the row (see <kiln/rows.h>). Elements whose mask is false are left
/// out.
#define KILN_REDUCTION(name)                                                                     \
  Value name(const Value& x, std::optional<int> axis = std::nullopt, const Operand& mask = true, \
             Location at = Location::current())

/// 16-bit floats give f32, and integers and booleans i64 (but u64 stays u64).
KILN_REDUCTION(sum);
/// NaN if any element is. With no element, the lowest and the highest value of the dtype.
KILN_REDUCTION(max);
KILN_REDUCTION(min);
/// The first index of `max` and of `min`, as an i64; -1 if there is no element.
KILN_REDUCTION(argmax);
KILN_REDUCTION(argmin);

#undef KILN_REDUCTION

/// Without these, `max(x, 0.5)` would reduce along axis 0.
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

/// `combine` is associative and commutative, and is traced on scalars. With no element, it gives 0.
Value reduce(const Value& x, std::optional<int> axis, const Combine& combine,
             const Operand& mask = true, Location at = Location::current());
Tiles reduce(const Tiles& tiles, std::optional<int> axis, const CombineTiles& combine,
             const Operand& mask = true, Location at = Location::current());

enum class Scan : std::uint8_t { forward, reverse };

/// Each element combined with all before it. `combine` is associative, and is traced on tiles.
Value associative_scan(const Value& x, int axis, const Combine& combine,
                       Scan direction = Scan::forward, Location at = Location::current());
Tiles associative_scan(const Tiles& tiles, int axis, const CombineTiles& combine,
                       Scan direction = Scan::forward, Location at = Location::current());
/// Their dtype is that of `sum`.
Value cumsum(const Value& x, int axis = 0, Scan direction = Scan::forward,
             Location at = Location::current());
Value cumprod(const Value& x, int axis = 0, Scan direction = Scan::forward,
              Location at = Location::current());

enum class Sort : std::uint8_t { ascending, descending };

/// NaN counts as the highest value, and -0 as below 0.
Value sort(const Value& x, int axis = -1, Sort order = Sort::ascending,
           Location at = Location::current());
/// Where each element of `sort` came from, as i64. Equal elements keep their order.
Value argsort(const Value& x, int axis = -1, Sort order = Sort::ascending,
              Location at = Location::current());
/// The `k` highest elements along `axis`, highest first, and their indices, the lowest first among
/// equals. `k` is a power of two.
Value topk(const Value& x, int k, int axis = -1, Location at = Location::current());
Value argtopk(const Value& x, int k, int axis = -1, Location at = Location::current());

/// How often each integer from 0 to `bins - 1` occurs, as i64. Other values are left out.
Value histogram(const Value& x, std::int64_t bins, const Operand& mask = true,
                Location at = Location::current());

}  // namespace kiln
