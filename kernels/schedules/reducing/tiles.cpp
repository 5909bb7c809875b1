#include "kernels/schedules/reducing/tiles.h"

#include <kiln/intrinsics.h>

#include "dsl/trace/checker.h"

namespace kiln::reducing {
namespace {

/// `x`, in a form that the compiler knows to be a multiple of that power of two.
Value known_multiple(const Value& x, unsigned multiple) {
  const int bits = std::countr_zero(multiple);
  return bits == 0 ? x : x >> bits << bits;
}

Value known_aligned(const Value& x, bool is_aligned) {
  return known_multiple(x, is_aligned ? vector : 1);
}

}  // namespace

Operand both(const Operand& a, const Operand& b) {
  return a.is_literal ? b : b.is_literal ? a : Operand(a & b);
}

void store_where(const Value& pointers, const Value& value, const Operand& mask) {
  const Shape shape = Checker("store", Location::current())
                          .common_shape(std::array<Operand, 3>{pointers, value, mask});
  const Value all = broadcast_to(pointers, shape);
  mask.is_literal ? store(all, value) : store(all, value, mask);
}

Tiler::Tiler(const KernelArguments& arguments, const Block<InTrace>& block,
             const FormulaGraph& graph)
    : num_rows(known_aligned(block.rows, block.sides[along_rows].is_aligned)),
      length(known_multiple(block.length, block.plan.multiple)),
      // The compiler must know that no position is negative.
      parts(cast(cast(block.parts, u16), i64)),
      arguments_(arguments),
      block_(block),
      plan_(block.plan),
      groups_(graph.groups),
      unit_(groups_.empty() ? 1 : groups_.back()),
      units_(plan_.block / lanes_of_group(groups_)) {
  if (!block.has_parts_in_sequence(graph)) return;
  const Value number = cast(program_id(0), u32);
  program = cast(number / cast(parts, u32), i64);
  part = cast(cast(number % cast(parts, u32), u16), i64);
}

Shape Tiler::ones() const { return std::vector<std::int64_t>(2 + groups_.size(), 1); }

Value Tiler::count_along(int axis, std::int64_t count) const {
  Shape shape = ones();
  shape[axis] = count;
  return reshape(arange(0, count), shape);
}

Rows Tiler::rows_at(const Operand& base, const Value& first, const Value& count) const {
  const Value within = first + count_along(0, plan_.rows);
  return {base + within, plan_.rows == 1 ? Operand(true) : Operand(within < count)};
}

Value Tiler::followed(int field) const {
  return cast(cast(block_.followed >> 16 * field, u16), i64);
}

Value Tiler::followed_stretch() const { return followed(0) / lanes_of_group(groups_) * unit_; }

Operand Tiler::turn() const {
  if (plan_.is_generic()) return chunks_per_turn() * followed_stretch();
  return plan_.chunks_per_turn() * units_ * unit_;
}

Operand Tiler::first() const { return plan_.sharing == Sharing::none ? Operand(0) : part * turn(); }

Operand Tiler::step() const {
  return plan_.sharing == Sharing::none ? Operand(turn()) : parts * turn();
}

Value Tiler::in_chunk(const Value& lanes, const Operand& chunk) const {
  if (plan_.is_generic()) {
    return lanes + chunk / chunks_per_turn() * step() +
           chunk % chunks_per_turn() * followed_stretch();
  }
  const auto index = static_cast<int>(chunk.literal.encode(i64));
  if (plan_.sharing == Sharing::none) return lanes + index * units_ * unit_;
  const auto [turns, within] = std::div(index, plan_.chunks_per_turn());
  return lanes + parts * (turns * plan_.chunks_per_turn() * units_ * unit_) +
         within * units_ * unit_;
}

std::vector<Chunk> Tiler::chunks_at(const Operand& position, bool is_inside) const {
  std::vector<Chunk> chunks;
  chunks.reserve(plan_.chunks);
  for (int i = 0; i < plan_.chunks; ++i)
    chunks.push_back(chunk_at(position, i, is_inside || i < plan_.whole));
  return chunks;
}

Chunk Tiler::chunk_at(const Operand& position, const Operand& index, bool is_inside) const {
  Chunk chunk{ones(), {}};
  chunk.shape[0] = plan_.rows;
  chunk.shape[1] = units_;
  const Value counted = count_along(1, units_);
  const Value starts = unit_ == 1 ? counted : counted * unit_;
  const Value lanes = in_chunk(starts + position, index);
  Operand inside = is_inside ? Operand(true) : lanes < length;
  if (plan_.is_generic()) inside = both(inside, starts < followed_stretch());
  chunk.places.push_back({lanes, inside});
  chunk.first = in_chunk(zeros({}, i64) + position, index);
  if (groups_.empty()) chunk.lanes = starts;

  for (std::size_t level = groups_.size(); level-- > 0;) {
    const std::int64_t inner = level == 0 ? 1 : groups_[level - 1];
    const std::int64_t count = groups_[level] / inner;
    const int axis = chunk.shape.rank() - 1 - static_cast<int>(level);
    chunk.shape[axis] = next_power_of_2(count);
    const Value within = count_along(axis, chunk.shape[axis]);
    if (count != chunk.shape[axis]) chunk.in_group = both(chunk.in_group, within < count);
    const Value positions = chunk.places[0].positions + (inner == 1 ? within : within * inner);
    chunk.places.insert(chunk.places.begin(), {positions, both(inside, chunk.in_group)});
  }
  return chunk;
}

Operand Tiler::offset(std::size_t tensor, Side side, const Value& index) const {
  const Block<InTrace>::Layout& layout = block_.sides[side];
  const Access access = layout.access[tensor];
  if (access == Access::none) return 0;
  const std::size_t level = level_of(tensor);
  const auto entries = [&](const Value& elements) {
    return level == 0 || level > groups_.size() ? elements : elements / groups_[level - 1];
  };
  if (access == Access::flat) return side == along_rows ? index : entries(index);
  if (access == Access::whole_rows) return index * entries(length);

  Value rest = index;
  Value total = zeros({}, i64);
  for (int dim = 0; dim < layout.rank; ++dim) {
    Value coordinate = rest;
    if (dim + 1 < layout.rank) {
      const Value size = known_aligned(layout.sizes[dim], dim == 0 && layout.is_aligned);
      coordinate = rest % size;
      rest = rest / size;
    }
    if (dim != 0 || access == Access::strided) {
      total += coordinate *
               known_aligned(layout.strides[tensor][dim], block_.uses[tensor] == Use::aligned);
    } else if (access == Access::unit) {
      total += coordinate;
    }
  }
  return total;
}

std::pair<Value, Operand> Tiler::reach(std::size_t tensor, const Rows& rows,
                                       const Chunk* chunk) const {
  const Access between = block_.sides[along_rows].access[tensor];
  const Value& base = arguments_.origin(tensor);
  const Operand live =
      between == Access::none && tensor < arguments_.formula.inputs.size() ? true : rows.live;
  if (chunk == nullptr) return {base + offset(tensor, along_rows, rows.numbers), live};

  const Value row = base + offset(tensor, along_rows, rows.numbers);
  const auto& [positions, mask] = chunk->places[level_of(tensor)];
  if (!is_flattened(tensor)) return {row + offset(tensor, within_row, positions), both(live, mask)};

  const std::int64_t span = level_of(tensor) == 0 ? 1 : groups_[level_of(tensor) - 1];
  const std::int64_t count = units_ * unit_ / span;
  const Value entries = multiple_of(chunk->first / span, count) + count_along(1, count);
  return {row + entries,
          mask.is_literal ? live : both(live, entries < multiple_of(length / span, unit_ / span))};
}

bool Tiler::has_small_groups() const {
  return !plan_.is_generic() && !groups_.empty() && groups_[0] < vector &&
         std::has_single_bit<std::uint64_t>(unit_);
}

bool Tiler::is_flattened(std::size_t tensor) const {
  const std::size_t level = level_of(tensor);
  return has_small_groups() && block_.sides[within_row].access[tensor] == Access::flat &&
         (level == 0 || (level <= groups_.size() && groups_[level - 1] < vector));
}

Value Tiler::from_memory(std::size_t tensor, const Chunk* chunk, const Value& loaded) const {
  if (chunk == nullptr || !is_flattened(tensor)) return loaded;
  Shape shape = chunk->places[level_of(tensor)].positions.shape();
  shape[0] = loaded.shape()[0];
  return reshape(loaded, shape);
}

Value Tiler::to_memory(std::size_t tensor, const Chunk* chunk, const Value& value) const {
  if (chunk == nullptr || !is_flattened(tensor)) return value;
  Shape shape = chunk->places[level_of(tensor)].positions.shape();
  Shape flat = ones();
  flat[1] = shape.numel();
  flat[0] = shape[0] = plan_.rows;
  return reshape(broadcast_to(value, shape), flat);
}

void Tiler::prefetch_rows(const Rows& rows, const Operand& position) const {
  if (plan_.is_generic()) return;
  for (std::size_t input = 0; input < arguments_.formula.inputs.size(); ++input) {
    const Value& base = arguments_.origin(input);
    if (!base.defined() || arguments_.formula.is_index(input) || level_of(input) != 0 ||
        block_.sides[along_rows].access[input] == Access::none ||
        block_.sides[within_row].access[input] != Access::flat)
      continue;
    const std::int64_t line = 128 / base.dtype().size();
    Value positions =
        count_along(1, next_power_of_2(cdiv(plan_.chunks * units_ * unit_, line))) * line;
    if (!plan_.streams() && plan_.sharing != Sharing::none)
      positions += positions / turn() * ((parts - 1) * turn());
    positions += position;
    prefetch(base + offset(input, along_rows, rows.numbers) + positions,
             both(rows.live, positions < length));
  }
}

}  // namespace kiln::reducing
