#include <kiln/language.h>

#include <limits>

#include "dsl/ops/shapes.h"

namespace kiln {
namespace {

bool is_always_true(const Operand& mask) {
  return mask.is_literal && mask.literal.dtype() == boolean && mask.literal.to_double() != 0;
}

/// Whether a reduction with these arguments is that of a formula's row.
bool takes_row(std::optional<int> axis, const Operand& mask, Location at) {
  const Tracer& tracer = Tracer::current(at);
  return (tracer.has_rows || tracer.formula_reduces) && !axis && is_always_true(mask);
}

/// With no axis, the tiles are flattened first.
Tiles reduce_along(const Checker& check, const Tiles& tiles, std::optional<int> axis,
                   const CombineTiles& combine) {
  Tiles flat;
  for (const Value& tile : tiles)
    flat.push_back(axis ? tile : reshape(tile, {-1}, check.location()));
  return reduce_in_pairs(check, flat, check.axis_of(check.type_of(flat[0]), axis.value_or(0)),
                         combine);
}

Value fold(const Checker& check, Op op, const Value& x, std::optional<int> axis,
           const Operand& mask, Number identity) {
  const ValueType type = check.type_of(x);
  const Value terms = is_always_true(mask)
                          ? x
                          : where(check.fit_mask(mask, type.shape), x,
                                  check.constant(identity, type.dtype), check.location());
  const auto combine = [&](const Tiles& a, const Tiles& b) {
    return Tiles{check(op, {a[0], b[0]})};
  };
  return reduce_along(check, {terms}, axis, combine)[0];
}

Value comparable(const Checker& check, const Value& x) {
  const DType dtype = check.number(x).dtype;
  check.expect_computable(dtype);
  return check.convert(x, compute_dtype(dtype));
}

Value extreme(const Checker& check, Op op, const Value& x, std::optional<int> axis,
              const Operand& mask) {
  const Value wide = comparable(check, x);
  const Number identity = limit_of(check.type_of(wide).dtype, op == Op::minimum);
  return check.convert(fold(check, op, wide, axis, mask, identity), check.type_of(x).dtype);
}

Value index_of_extreme(const Checker& check, Op beats, const Value& x, std::optional<int> axis,
                       const Operand& mask) {
  const Location at = check.location();
  const Value wide = comparable(check, x);
  const Shape shape = check.type_of(x).shape;
  const Value all = axis ? indices_along(check, shape, check.axis_of(check.type_of(x), *axis))
                         : reshape(arange(0, shape.numel(), at), shape, at);
  // What is masked has the worst value and the highest index, and so loses even a tie.
  const Value live = check.fit_mask(mask, shape);
  const Value indices = where(live, check.convert(all, i32), INT32_MAX, at);
  const DType dtype = check.type_of(wide).dtype;
  const Value values =
      where(live, wide, check.constant(limit_of(dtype, beats == Op::less), dtype), at);
  const auto combine = [&](const Tiles& a, const Tiles& b) {
    const Value a_is_nan = check(Op::not_equal, {a[0], a[0]});
    const Value both_nan = check(Op::bit_and, {a_is_nan, check(Op::not_equal, {b[0], b[0]})});
    const Value tie = check(Op::bit_or, {check(Op::equal, {a[0], b[0]}), both_nan});
    const Value better = check(Op::bit_or, {check(beats, {a[0], b[0]}), a_is_nan});
    const Value first = where(tie, check(Op::less, {a[1], b[1]}), better, at);
    return Tiles{where(first, a[0], b[0], at), where(first, a[1], b[1], at)};
  };
  const Value found = reduce_along(check, {values, indices}, axis, combine)[1];
  return check.convert(where(check(Op::equal, {found, INT32_MAX}), -1, found, at), i64);
}

}  // namespace

Tiles to_one_shape(const Checker& check, const Tiles& tiles) {
  if (tiles.empty()) check.fail("it needs at least one tile");
  const Shape shape = check.common_shape(std::vector<Operand>(tiles.begin(), tiles.end()));
  Tiles fitted;
  for (const Value& tile : tiles)
    fitted.push_back(
        check.broadcast(cast(tile, check.number(tile).dtype, check.location()), shape));
  return fitted;
}

Tiles combine_checked(const Checker& check, const CombineTiles& combine, const Tiles& a,
                      const Tiles& b) {
  const Tiles given = combine(a, b);
  if (given.size() != a.size())
    check.fail("the combiner gives {} values for {} tiles", given.size(), a.size());
  Tiles results;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const ValueType type = check.type_of(a[i]);
    if (check.number(given[i]).dtype != type.dtype && !check.is_weak(given[i]))
      check.fail("the combiner takes {}, but gives {}", type.dtype, check.type_of(given[i]).dtype);
    results.push_back(check.fit(given[i], "combiner's result", type.dtype, type.shape));
  }
  return results;
}

CombineTiles on_one_tile(const Combine& combine) {
  return [&combine](const Tiles& a, const Tiles& b) { return Tiles{combine(a[0], b[0])}; };
}

Number limit_of(DType dtype, bool highest) {
  if (dtype.is_float()) return (highest ? 1 : -1) * std::numeric_limits<double>::infinity();
  if (dtype == boolean) return highest;
  const std::uint64_t sign = dtype.is_signed_integer() ? std::uint64_t{1} << (dtype.bits() - 1) : 0;
  return Number::decode(((highest ? ~std::uint64_t{0} : 0) >> (64 - dtype.bits())) ^ sign, dtype);
}

DType accumulator_of(const Checker& check, const Value& x) {
  const DType dtype = check.number(x).dtype;
  check.expect_computable(dtype);
  return dtype.is_float() || dtype == u64 ? compute_dtype(dtype) : i64;
}

Tiles reduce_in_pairs(const Checker& check, const Tiles& tiles, int axis,
                      const CombineTiles& combine) {
  const auto body = [&](std::span<const Value> scalars) {
    const auto middle = scalars.begin() + std::ssize(tiles);
    return combine_checked(check, combine, {scalars.begin(), middle}, {middle, scalars.end()});
  };
  const Shape result = splice(check, check.type_of(tiles[0]).shape, axis, 1, {});
  return check.tracer().emit_reduce(tiles, axis, result, body, check.location());
}

Value sum(const Value& x, std::optional<int> axis, const Operand& mask, Location at) {
  if (takes_row(axis, mask, at)) return detail::reduce_row(Op::row_sum, {x, at}, std::nullopt);
  const Checker check("sum", at);
  return fold(check, Op::add, check.convert(x, accumulator_of(check, x)), axis, mask, 0);
}

Value max(const Value& x, std::optional<int> axis, const Operand& mask, Location at) {
  if (takes_row(axis, mask, at)) return detail::reduce_row(Op::row_max, {x, at}, std::nullopt);
  return extreme({"max", at}, Op::maximum, x, axis, mask);
}

Value min(const Value& x, std::optional<int> axis, const Operand& mask, Location at) {
  if (takes_row(axis, mask, at)) return detail::reduce_row(Op::row_min, {x, at}, std::nullopt);
  return extreme({"min", at}, Op::minimum, x, axis, mask);
}

Value argmax(const Value& x, std::optional<int> axis, const Operand& mask, Location at) {
  if (takes_row(axis, mask, at)) return detail::reduce_row(Op::row_argmax, {x, at}, std::nullopt);
  return index_of_extreme({"argmax", at}, Op::greater, x, axis, mask);
}

Value argmin(const Value& x, std::optional<int> axis, const Operand& mask, Location at) {
  if (takes_row(axis, mask, at)) return detail::reduce_row(Op::row_argmin, {x, at}, std::nullopt);
  return index_of_extreme({"argmin", at}, Op::less, x, axis, mask);
}

Tiles reduce(const Tiles& tiles, std::optional<int> axis, const CombineTiles& combine,
             const Operand& mask, Location at) {
  const Checker check("reduce", at);
  const Tiles given = to_one_shape(check, tiles);
  if (is_always_true(mask)) return reduce_along(check, given, axis, combine);

  // A combiner has no identity, so a last tile says which elements count.
  const Value live = check.fit_mask(mask, check.type_of(given[0]).shape);
  Tiles all;
  for (const Value& tile : given) all.push_back(where(live, tile, zeros_like(tile, at), at));
  all.push_back(live);
  Tiles results = reduce_along(check, all, axis, [&](const Tiles& a, const Tiles& b) {
    const Tiles both =
        combine_checked(check, combine, {a.begin(), a.end() - 1}, {b.begin(), b.end() - 1});
    Tiles chosen;
    for (std::size_t i = 0; i < both.size(); ++i)
      chosen.push_back(where(a.back(), where(b.back(), both[i], a[i], at), b[i], at));
    chosen.push_back(check(Op::bit_or, {a.back(), b.back()}));
    return chosen;
  });
  results.pop_back();
  return results;
}

Value reduce(const Value& x, std::optional<int> axis, const Combine& combine, const Operand& mask,
             Location at) {
  return reduce(Tiles{x}, axis, on_one_tile(combine), mask, at)[0];
}

Value histogram(const Value& x, std::int64_t bins, const Operand& mask, Location at) {
  const Checker check("histogram", at);
  const ValueType type = check.number(x);
  if (!type.dtype.is_integer()) check.fail("it takes integers, not {}", type.dtype);
  check.expect_tile_shape({bins});
  const Value inside = check(Op::less, {check.convert(x, u64), bins});
  const Value counted = check(Op::bit_and, {inside, check.fit_mask(mask, type.shape)});
  const Value counts = check.emit(
      Op::histogram, {reshape(check.convert(x, i32), {-1}, at), reshape(counted, {-1}, at)},
      {i32, {bins}});
  return check.convert(counts, i64);
}

}  // namespace kiln
