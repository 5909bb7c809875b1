#include "kernels/schedules/reducing/lanes.h"

#include "dsl/trace/checker.h"

namespace kiln::reducing {

Operand both(const Operand& a, const Operand& b) {
  return a.is_literal ? b : b.is_literal ? a : Operand(a & b);
}

void store_where(const Value& pointers, const Value& value, const Operand& mask) {
  const Shape shape = Checker("store", Location::current())
                          .common_shape(std::array<Operand, 3>{pointers, value, mask});
  const Value all = broadcast_to(pointers, shape);
  mask.is_literal ? store(all, value) : store(all, value, mask);
}

Lanes::Lanes(int rows, int block, std::span<const std::int64_t> groups)
    : rows_(rows),
      groups_(groups),
      unit_(groups.empty() ? 1 : groups.back()),
      units_(block / lanes_of_group(groups)) {}

Shape Lanes::ones() const { return std::vector<std::int64_t>(2 + groups_.size(), 1); }

Value Lanes::count_along(int axis, std::int64_t count) const {
  Shape shape = ones();
  shape[axis] = count;
  return reshape(arange(0, count), shape);
}

Value Lanes::starts() const {
  const Value counted = count_along(1, units_);
  return unit_ == 1 ? counted : counted * unit_;
}

Chunk Lanes::make_chunk(const Operand& first, const Value& positions, const Operand& inside) const {
  Chunk chunk{ones(), {{positions, inside}}, first};
  chunk.shape[0] = rows_;
  chunk.shape[1] = units_;
  if (groups_.empty()) chunk.lanes = starts();

  for (std::size_t level = groups_.size(); level-- > 0;) {
    const std::int64_t inner = span_at(level);
    const std::int64_t count = groups_[level] / inner;
    const int axis = chunk.shape.rank() - 1 - static_cast<int>(level);
    chunk.shape[axis] = next_power_of_2(count);
    const Value within = count_along(axis, chunk.shape[axis]);
    if (count != chunk.shape[axis]) chunk.in_group = both(chunk.in_group, within < count);
    const Value element_positions =
        chunk.places[0].positions + (inner == 1 ? within : within * inner);
    chunk.places.insert(chunk.places.begin(), {element_positions, both(inside, chunk.in_group)});
  }
  return chunk;
}

bool Lanes::can_flatten(std::size_t level) const {
  return !groups_.empty() && groups_[0] < vector && std::has_single_bit<std::uint64_t>(unit_) &&
         is_within_row(level) && span_at(level) < vector;
}

Value Lanes::unflatten(const Value& loaded, const Chunk& chunk, std::size_t level) const {
  Shape shape = chunk.places[level].positions.shape();
  shape[0] = loaded.shape()[0];
  return reshape(loaded, shape);
}

Value Lanes::flatten(const Value& value, const Chunk& chunk, std::size_t level) const {
  Shape shape = chunk.places[level].positions.shape();
  Shape flat = ones();
  flat[0] = shape[0] = rows_;
  flat[1] = shape.numel() / rows_;
  return reshape(broadcast_to(value, shape), flat);
}

}  // namespace kiln::reducing
