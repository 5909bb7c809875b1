// Each draw is a statement of its own, as C++ leaves the order of operands open.
#include "tests/compiler/random_tiles.h"

#include <numeric>

namespace kiln::test {
namespace {

/// Integers add up exactly.
Value whole(const Value& x) { return cast(x, i32); }

}  // namespace

Shape RandomTiles::random_shape(std::int64_t size) {
  std::vector<std::int64_t> extents(1 + dice_.below(3), 1);
  for (; size > 1; size /= 2) extents[dice_.below(std::ssize(extents))] *= 2;
  return extents;
}

Value RandomTiles::permuted(const Value& x) {
  std::vector<std::int64_t> dims(x.shape().rank());
  std::iota(dims.begin(), dims.end(), 0);
  for (int i = 1; i < std::ssize(dims); ++i) std::swap(dims[i], dims[dice_.below(i + 1)]);
  return permute(x, dims);
}

Value RandomTiles::offsets_in_some_order(const Shape& shape) {
  const Value lanes = arange(0, shape.numel());
  if (dice_.one_in(2)) return reshape(permuted(reshape(lanes, random_shape(shape.numel()))), shape);
  // Column-major, as a sum of broadcast indices.
  Value offsets = zeros(shape, i64);
  for (int dim = 0, stride = 1; dim < shape.rank(); stride *= static_cast<int>(shape[dim++])) {
    Shape axis_shape = shape;
    for (int other = 0; other < shape.rank(); ++other)
      axis_shape[other] = other == dim ? shape[dim] : 1;
    offsets += reshape(arange(0, shape[dim]), axis_shape) * stride;
  }
  return offsets;
}

Value RandomTiles::reduced(const Value& x, int axis, const Value& mask) {
  const Value wide = x.dtype().is_fp8() ? cast(x, f32) : x;
  const auto pairs = [](const Tiles& a, const Tiles& b) { return Tiles{a[0] ^ b[0], a[1] * b[1]}; };
  switch (dice_.below(6)) {
    case 0: return sum(whole(x), axis, mask);
    case 1: return max(wide, axis);
    case 2: return min(wide, axis, mask);
    case 3: return argmax(wide, axis, mask);
    case 4: return argmin(wide, axis);
    default: return reduce({whole(x), cast(x, u8) | 1}, axis, pairs, mask).at(dice_.below(2));
  }
}

Value RandomTiles::rearranged(const Value& x, const Value& other) {
  const Shape shape = x.shape();
  const int axis = dice_.below(shape.rank());
  const Value mask = (whole(other) & 3) != 0;
  const bool coin = dice_.one_in(2);
  switch (dice_.below(13)) {
    case 0: return permuted(x);
    case 1: return where(mask, reshape(permuted(x), shape), x);
    case 2: return flip(x, axis);
    case 3: return gather(x, whole(other), axis);
    case 4: return cumsum(whole(x), axis, coin ? Scan::reverse : Scan::forward);
    case 5:
      return shape[axis] > 64 ? flip(x, axis)
             : coin           ? sort(x, axis)
                              : argsort(x, axis, Sort::descending);
    case 6: return reshape(histogram(whole(x), shape.numel(), mask), shape);
    case 7: {
      if (shape.numel() == 1) return x;
      const auto [even, odd] = split(reshape(x, {-1, 2}));
      return coin ? join(odd, even) : trans(join(even, odd));
    }
    case 8: {
      const Value offsets = offsets_in_some_order(shape);
      return where(mask, x, cast(load(input_ + offsets, offsets < shape.numel() - 3), x.dtype()));
    }
    case 9: store(output_ + offsets_in_some_order(shape), x, coin ? Operand(mask) : true); return x;
    default: {
      const Value all = broadcast_to(expand_dims(reduced(x, axis, mask), axis), shape);
      return coin ? all : where(mask, cast(all, x.dtype()), x);
    }
  }
}

Value RandomTiles::nested(const Value& x, const Value& other, int depth) {
  Var carried = x;
  // A body must trace the same each time, so it starts from its own seed.
  const auto step_from = [&](std::uint64_t seed) {
    return [&, seed] {
      dice_ = Dice(seed);
      carried = cast(apply(carried, other, depth + 1), x.dtype());
    };
  };
  const auto step = step_from(dice_.bits());
  const Value rounds = sum(whole(other)) & 3;
  const int kind = dice_.below(3);
  if (kind == 0) {
    for ([[maybe_unused]] const Value round : range(0, rounds)) step();
  } else if (kind == 1) {
    Var left = rounds;
    while_loop([&] { return left > 0; },
               [&] {
                 step();
                 left -= 1;
               });
  } else {
    if_then_else(rounds < 2, step, step_from(dice_.bits()));
  }
  return carried;
}

Value RandomTiles::apply(const Value& x, const Value& other, int depth) {
  if (depth < 2 && dice_.one_in(5)) return nested(x, other, depth);
  const Shape shape = random_shape(x.shape().numel());
  return reshape(rearranged(reshape(x, shape), reshape(other, shape)), {-1});
}

}  // namespace kiln::test
