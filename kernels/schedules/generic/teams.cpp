#include "kernels/schedules/generic/teams.h"

#include <kiln/intrinsics.h>

#include <ranges>

#include "dsl/ops/shapes.h"

namespace kiln::generic {

using reducing::both;
using std::int64_t;

Teams::Teams(const RowsBlock<InTrace>& block, const Geometry& geometry)
    : block_(block), geometry_(geometry) {
  const Value slot =
      cast(geometry.tile.count_along(0, geometry.slots * geometry.across) / geometry.across, u32);
  const Value low = field(Field::low);
  const Value high = field(Field::high);
  member = (slot & ((1 << high) - 1)) >> low;
  if (block.has_clusters) member += cast(program_id(1), u32) * geometry.slots;
  team = cast(program_id(0), u32) * (geometry.slots >> (high - low)) +
         ((slot & ((1 << low) - 1)) | slot >> high << low);
}

// No field that is a count of bits exceeds 15, which spares each shift a test of its range.
Value Teams::field(Field which) const {
  return cast(block_.fields >> 8 * static_cast<int>(which), u32) &
         (which == Field::launch ? 255 : 15);
}

Tiles Teams::combine(const Tiles& tiles, const std::vector<Op>& ops) const {
  const Checker check("a reduction", Location::current());
  Carried totals(tiles);
  const auto butterfly = [&] {
    for (int bit = 0; 1 << bit < geometry_.slots; ++bit) {
      if_then((field(Field::low) <= bit) & (bit < field(Field::high)), [&] {
        Tiles next = totals.get();
        for (std::size_t i = 0; i < next.size(); ++i)
          next[i] = check(ops[i], {next[i], exchange(check, next[i], 0, geometry_.across << bit)});
        totals.set(next);
      });
    }
  };
  const auto in_cluster = [&] {
    Tiles lines;
    for (const Value& tile : tiles) lines.push_back(reshape(tile, {1, -1}));
    lines = Reducer::reduce_lanes(lines, ops, 1, num_programs(1));
    for (Value& line : lines) line = reshape(line, geometry_.tile.ones());
    totals.set(lines);
  };
  block_.has_clusters ? if_then_else(num_programs(1) > 1, in_cluster, butterfly) : butterfly();
  return totals.get();
}

TeamRows::TeamRows(const KernelArguments& arguments, const RowsBlock<InTrace>& block,
                   const Geometry& geometry, const Teams& teams, const Value& skipped)
    : length(multiple_of(block.length, geometry.length_multiple())),
      arguments_(arguments),
      block_(block),
      geometry_(geometry),
      tile_(geometry.tile),
      within_(tile_.count_along(0, geometry.slots * geometry.across) % geometry.across),
      run_bits_(cast(teams.field(Field::run_bits), i64)) {
  const auto narrow = [](const Value& index) { return cast(index, u32); };
  const Value part_bits = teams.field(Field::part_bits);
  part = teams.team / narrow(block.rows) + (teams.member >> part_bits);
  live = (teams.team < narrow(block.teams)) & (part < narrow(block.parts));
  Value rest = teams.team % narrow(block.rows);
  slice_ = cast(rest, i64);
  if (skipped.defined()) {
    const Value in_period = rest % narrow(block.slices) + narrow(skipped);
    rest = rest / narrow(block.slices) * narrow(block.period) + in_period;
    live &= in_period < narrow(block.period);
  }
  numbers = rest * geometry.across + narrow(within_);
  for (const Value& size : std::span(block.sizes).first(max_row_rank(arguments.formula) - 1)) {
    coordinates_.push_back(cast(rest % narrow(size), i64));
    rest = rest / narrow(size);
  }
  coordinates_.push_back(cast(rest, i64));
  const Value slot = part * narrow(block.turn) + (teams.member & ((1 << part_bits) - 1));
  first_ = cast(slot, i64) * tile_.stretch();
  room_ = where(live, length - first_, 0);
}

Value TeamRows::start_of(const Value& batch) const {
  return ((batch >> run_bits_) * block_.round + (batch & ((1 << run_bits_) - 1)) * block_.span) *
         tile_.stretch();
}

Value TeamRows::has_chunk(const Value& start, int index) const {
  return (index * block_.step < block_.span) &
         (start < length - index * tile_.stretch() * block_.step);
}

std::vector<Chunk> TeamRows::chunks_at(const Value& start, int count) const {
  const int64_t stretch = tile_.stretch();
  // What is left of a batch fits in 32 bits.
  const Value left =
      multiple_of(cast(minimum(maximum(room_ - start, 0), block_.span * stretch), i32),
                  geometry_.length_multiple());
  const Value starts = tile_.starts();
  std::vector<Chunk> chunks;
  for (int i = 0; i < count; ++i) {
    const Value within = block_.step * (i * stretch);
    const Value skip = start + within;
    chunks.push_back(tile_.make_chunk(first_ + skip, first_ + starts + start + within,
                                      cast(starts, i32) < left - cast(within, i32)));
    chunks.back().skips = {start, within};
  }
  return chunks;
}

bool TeamRows::takes_vectors(std::size_t tensor) const {
  return geometry_.takes_vectors(level_of(tensor), arguments_.formula.is_index(tensor));
}

bool TeamRows::is_flattened(std::size_t tensor, const Chunk* chunk) const {
  return chunk != nullptr && takes_vectors(tensor) && tile_.can_flatten(level_of(tensor));
}

Value TeamRows::stride(std::size_t tensor, std::size_t dim) const {
  const Value& given = block_.strides[tensor][dim];
  if (!takes_vectors(tensor)) return given;
  return multiple_of(given,
                     geometry_.multiple(level_of(tensor), arguments_.origin(tensor).dtype()));
}

Value TeamRows::start_of_row(std::size_t tensor) const {
  Value start = arguments_.origin(tensor);
  if (takes_vectors(tensor)) {
    const int64_t unit = arguments_.formula.is_index(tensor) ? 1 : start.dtype().size();
    start = multiple_of(start, unit * geometry_.multiple(level_of(tensor), start.dtype()));
  }
  if (block_.uses[tensor] == Use::accumulated) return start + slice_ * length;
  const bool is_across = geometry_.form == Form::columns && takes_vectors(tensor);
  const Value innermost =
      geometry_.across == 1 ? coordinates_[0] : coordinates_[0] * geometry_.across + within_;
  Value offset = is_across ? innermost : innermost * stride(tensor, 1);
  for (std::size_t dim = 1; dim < coordinates_.size(); ++dim)
    offset += coordinates_[dim] * stride(tensor, dim + 1);
  return start + offset;
}

std::pair<Value, Operand> TeamRows::reach(std::size_t tensor, const Chunk* chunk) const {
  const Value start = start_of_row(tensor);
  if (chunk == nullptr) return {start, live};
  const std::size_t level = level_of(tensor);
  const int64_t span = tile_.span_at(level);
  const auto& [positions, inside] = chunk->places[level];
  // The chunk of a pick knows nothing of teams.
  const Operand mask = chunk->skips.empty() ? both(live, inside) : inside;
  if (is_flattened(tensor, chunk)) {
    const int64_t count = tile_.stretch() / span;
    return {start + (multiple_of(chunk->first / span, count) + tile_.count_along(1, count)),
            tile_.flatten(mask.value, *chunk, level)};
  }
  if (level != 0) return {start + positions / span * stride(tensor, 0), mask};
  const bool is_contiguous = geometry_.form != Form::columns && takes_vectors(tensor);
  const auto scaled = [&](const Value& term) {
    return is_contiguous ? term : term * stride(tensor, 0);
  };
  // The chunks of a batch then share all of their address but its last term.
  Value rest = positions;
  for (const Value& skip : chunk->skips | std::views::reverse) rest = rest - skip;
  Value pointers = start + scaled(rest);
  for (const Value& skip : chunk->skips) pointers = pointers + scaled(skip);
  return {pointers, mask};
}

Value TeamRows::read(std::size_t input, const Chunk* chunk, const Operand& other) const {
  const auto [pointers, mask] = reach(input, chunk);
  const Value loaded = arguments_.read(input, pointers, mask, other);
  return is_flattened(input, chunk) ? tile_.unflatten(loaded, *chunk, level_of(input)) : loaded;
}

void TeamRows::write(std::size_t output, const Chunk* chunk, const Value& value,
                     const Operand& mask) const {
  const auto [pointers, inside] = reach(output, chunk);
  reducing::store_where(
      pointers,
      is_flattened(output, chunk) ? tile_.flatten(value, *chunk, level_of(output)) : value,
      both(mask, inside));
}

}  // namespace kiln::generic
