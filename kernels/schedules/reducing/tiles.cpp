#include "kernels/schedules/reducing/tiles.h"

namespace kiln::reducing {
namespace {

/// To a multiple of `vector`, in a way that the compiler knows to be one.
Value round_down(const Value& x) { return x >> 3 << 3; }
static_assert(vector == 1 << 3);

Value known_aligned(const Value& x, bool is_aligned) { return is_aligned ? round_down(x) : x; }

}  // namespace

Operand both(const Operand& a, const Operand& b) {
  return a.is_literal ? b : b.is_literal ? a : Operand(a & b);
}

Tiler::Tiler(const KernelArguments& arguments, const Block<InTrace>& block,
             const FormulaGraph& graph)
    : num_rows(known_aligned(block.rows, block.sides[along_rows].is_aligned)),
      length(known_aligned(block.length, block.plan.start == Start::aligned)),
      arguments_(arguments),
      block_(block),
      plan_(block.plan),
      groups_(graph.groups),
      unit_(groups_.empty() ? 1 : groups_.back()),
      units_(plan_.block / lanes_of_group(groups_)) {}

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

std::int64_t Tiler::step() const { return plan_.chunks * units_ * unit_; }

Value Tiler::end() const { return plan_.start == Start::shifted ? length + (vector - 1) : length; }

Value Tiler::start_of(const Rows& rows) const { return rows.numbers * length; }

std::vector<Chunk> Tiler::chunks_at(const Rows& rows, const Operand& position) const {
  const bool is_shifted = plan_.start == Start::shifted;
  const Value shift = is_shifted ? start_of(rows) - round_down(start_of(rows)) : Value();
  std::vector<Chunk> chunks;
  for (int i = 0; i < plan_.chunks; ++i) {
    Chunk& chunk = chunks.emplace_back(Chunk{ones(), {}});
    chunk.shape[0] = plan_.rows;
    chunk.shape[1] = units_;
    const Value counted = count_along(1, units_) + i * units_;
    const Value lanes = (unit_ == 1 ? counted : counted * unit_) + position;
    const Operand begun = is_shifted && i == 0 ? Operand(lanes >= shift) : true;
    const Operand inside = both(
        begun, i < plan_.whole ? Operand(true) : lanes < (is_shifted ? length + shift : length));
    if (is_shifted) chunk.lanes = lanes;
    chunk.places.push_back({is_shifted ? lanes - shift : lanes, inside});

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
  }
  return chunks;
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
  const Ptr base = arguments_.tensor(tensor);
  const Operand live =
      between == Access::none && tensor < arguments_.formula.inputs.size() ? true : rows.live;
  if (chunk == nullptr) return {base + offset(tensor, along_rows, rows.numbers), live};

  const auto& [positions, mask] = chunk->places[level_of(tensor)];
  if (chunk->lanes.defined() && between == Access::whole_rows &&
      block_.sides[within_row].access[tensor] == Access::flat)
    return {base + (round_down(start_of(rows)) + chunk->lanes), both(live, mask)};
  return {base + offset(tensor, along_rows, rows.numbers) + offset(tensor, within_row, positions),
          both(live, mask)};
}

void Tiler::prefetch_rows(const Rows& rows, const Operand& position) const {
  for (std::size_t input = 0; input < arguments_.formula.inputs.size(); ++input) {
    const Ptr base = arguments_.tensor(input);
    if (!base.present() || level_of(input) != 0 ||
        block_.sides[along_rows].access[input] == Access::none ||
        block_.sides[within_row].access[input] != Access::flat)
      continue;
    const std::int64_t line = 128 / base.dtype().size();
    const Value positions = count_along(1, next_power_of_2(cdiv(step(), line))) * line + position;
    prefetch(base + offset(input, along_rows, rows.numbers) + positions,
             both(rows.live, positions < length));
  }
}

}  // namespace kiln::reducing
