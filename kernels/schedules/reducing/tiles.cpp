#include "kernels/schedules/reducing/tiles.h"

#include <kiln/intrinsics.h>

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

Tiler::Tiler(const KernelArguments& arguments, const Block<InTrace>& block,
             const FormulaGraph& graph)
    : Lanes(block.plan.rows, block.plan.block, graph.groups),
      num_rows(known_aligned(block.rows, block.sides[along_rows].is_aligned)),
      length(known_multiple(block.length, block.plan.multiple)),
      // The compiler must know that no position is negative.
      parts(cast(cast(block.parts, u16), i64)),
      arguments_(arguments),
      block_(block),
      plan_(block.plan) {
  if (!block.has_parts_in_sequence(graph)) return;
  const Value number = cast(program_id(0), u32);
  program = cast(number / cast(parts, u32), i64);
  part = cast(cast(number % cast(parts, u32), u16), i64);
}

Rows Tiler::rows_at(const Operand& base, const Value& first, const Value& count) const {
  const Value within = first + count_along(0, plan_.rows);
  return {base + within, plan_.rows == 1 ? Operand(true) : Operand(within < count)};
}

Operand Tiler::turn() const { return plan_.chunks_per_turn() * stretch(); }

Operand Tiler::first() const { return plan_.sharing == Sharing::none ? Operand(0) : part * turn(); }

Operand Tiler::step() const {
  return plan_.sharing == Sharing::none ? Operand(turn()) : parts * turn();
}

Value Tiler::in_chunk(const Value& lanes, int chunk) const {
  if (plan_.sharing == Sharing::none) return lanes + chunk * stretch();
  const auto [turns, within] = std::div(chunk, plan_.chunks_per_turn());
  return lanes + parts * (turns * plan_.chunks_per_turn() * stretch()) + within * stretch();
}

std::vector<Chunk> Tiler::chunks_at(const Operand& position, bool is_inside) const {
  std::vector<Chunk> chunks;
  chunks.reserve(plan_.chunks);
  for (int i = 0; i < plan_.chunks; ++i)
    chunks.push_back(chunk_at(position, i, is_inside || i < plan_.whole));
  return chunks;
}

Chunk Tiler::chunk_at(const Operand& position, int index, bool is_inside) const {
  const Value lanes = in_chunk(starts() + position, index);
  return make_chunk(in_chunk(zeros({}, i64) + position, index), lanes,
                    is_inside ? Operand(true) : lanes < length);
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

  const std::int64_t span = span_at(level_of(tensor));
  const std::int64_t count = stretch() / span;
  const Value entries = multiple_of(chunk->first / span, count) + count_along(1, count);
  return {row + entries,
          mask.is_literal ? live : both(live, entries < multiple_of(length / span, unit_ / span))};
}

bool Tiler::is_flattened(std::size_t tensor) const {
  return block_.sides[within_row].access[tensor] == Access::flat && can_flatten(level_of(tensor));
}

Value Tiler::from_memory(std::size_t tensor, const Chunk* chunk, const Value& loaded) const {
  return chunk != nullptr && is_flattened(tensor) ? unflatten(loaded, *chunk, level_of(tensor))
                                                  : loaded;
}

Value Tiler::to_memory(std::size_t tensor, const Chunk* chunk, const Value& value) const {
  return chunk != nullptr && is_flattened(tensor) ? flatten(value, *chunk, level_of(tensor))
                                                  : value;
}

void Tiler::prefetch_rows(const Rows& rows, const Operand& position) const {
  for (std::size_t input = 0; input < arguments_.formula.inputs.size(); ++input) {
    const Value& base = arguments_.origin(input);
    if (!base.defined() || arguments_.formula.is_index(input) || level_of(input) != 0 ||
        block_.sides[along_rows].access[input] == Access::none ||
        block_.sides[within_row].access[input] != Access::flat)
      continue;
    const std::int64_t line = 128 / base.dtype().size();
    Value positions = count_along(1, next_power_of_2(cdiv(plan_.chunks * stretch(), line))) * line;
    if (!plan_.streams() && plan_.sharing != Sharing::none)
      positions += positions / turn() * ((parts - 1) * turn());
    positions += position;
    prefetch(base + offset(input, along_rows, rows.numbers) + positions,
             both(rows.live, positions < length));
  }
}

}  // namespace kiln::reducing
