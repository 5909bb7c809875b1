// Scans, by Brent and Kung's scheme: pairs are combined level by level, and then each level tells
// the one below what lies before each of its elements. Levels within a thread cost no traffic.
#include <kiln/language.h>

#include "dsl/ops/shapes.h"

namespace kiln {
namespace {

/// Gives `combine(before, current)`, but `current` at index 0, which has nothing before it.
Tiles after(const Checker& check, const Tiles& before, const Tiles& current, int axis,
            const CombineTiles& combine) {
  const Value is_first =
      check(Op::equal, {indices_along(check, check.type_of(current[0]).shape, axis), 0});
  const Tiles both = combine_checked(check, combine, before, current);
  Tiles results;
  for (std::size_t i = 0; i < current.size(); ++i)
    results.push_back(where(is_first, current[i], both[i], check.location()));
  return results;
}

/// For each element, the combination of all before it. It means nothing at index 0.
Tiles scan_before(const Checker& check, const Tiles& tiles, int axis, const CombineTiles& combine) {
  if (check.type_of(tiles[0]).shape[axis] == 1) return tiles;
  Tiles even;
  Tiles odd;
  for (const Value& tile : tiles) {
    const auto [first, second] = deinterleave(check, tile, axis);
    even.push_back(first);
    odd.push_back(second);
  }
  const Tiles before_even =
      scan_before(check, combine_checked(check, combine, even, odd), axis, combine);
  const Tiles before_odd = after(check, before_even, even, axis, combine);
  Tiles results;
  for (std::size_t i = 0; i < tiles.size(); ++i)
    results.push_back(interleave(check, before_even[i], before_odd[i], axis));
  return results;
}

Tiles scan(const Checker& check, const Tiles& given, int axis, const CombineTiles& combine,
           Scan direction) {
  const auto oriented = [&](const Tiles& tiles) {
    Tiles results;
    for (const Value& tile : tiles)
      results.push_back(direction == Scan::reverse ? flip(tile, axis, check.location()) : tile);
    return results;
  };
  const Tiles fitted = to_one_shape(check, given);
  axis = check.axis_of(check.type_of(fitted[0]), axis);
  const Tiles tiles = oriented(fitted);
  const std::vector<Node>& nodes = check.tracer().scope().region.nodes;
  const std::size_t first = nodes.size();
  const Tiles results =
      after(check, scan_before(check, tiles, axis, combine), tiles, axis, combine);
  // The combiner also runs on lanes whose results are dropped.
  for (const Node& node : std::span(nodes).subspan(first)) {
    if (node.results.empty() || node.op == Op::load || node.op == Op::atomic ||
        is_control_flow(node.op))
      check.fail("a combiner may only do arithmetic, so it cannot use {}", info(node.op).spelling);
  }
  return oriented(results);
}

Value accumulate(const Checker& check, Op op, const Value& x, int axis, Scan direction) {
  const auto combine = [&](const Tiles& a, const Tiles& b) {
    return Tiles{check(op, {a[0], b[0]})};
  };
  return scan(check, {check.convert(x, accumulator_of(check, x))}, axis, combine, direction)[0];
}

}  // namespace

Tiles associative_scan(const Tiles& tiles, int axis, const CombineTiles& combine, Scan direction,
                       Location at) {
  return scan({"associative_scan", at}, tiles, axis, combine, direction);
}

Value associative_scan(const Value& x, int axis, const Combine& combine, Scan direction,
                       Location at) {
  return associative_scan(Tiles{x}, axis, on_one_tile(combine), direction, at)[0];
}

Value cumsum(const Value& x, int axis, Scan direction, Location at) {
  return accumulate({"cumsum", at}, Op::add, x, axis, direction);
}

Value cumprod(const Value& x, int axis, Scan direction, Location at) {
  return accumulate({"cumprod", at}, Op::multiply, x, axis, direction);
}

}  // namespace kiln
