#include "kernels/schedules/generic/slot_groups.h"

#include <kiln/intrinsics.h>

#include "dsl/formula/carried.h"
#include "dsl/ops/shapes.h"

namespace kiln::generic {

using reducing::both;
using std::int64_t;

SlotGroups::SlotGroups(const RowsBlock<InTrace>& block, const Geometry& geometry)
    : block_(block), geometry_(geometry) {
  const Value slot =
      cast(geometry.tile.count_along(0, geometry.slots * geometry.across) / geometry.across, u32);
  const Value low = field(Field::low);
  const Value high = field(Field::high);
  member = (slot & ((1 << high) - 1)) >> low;
  if (block.has_clusters) member += narrow(program_id(1)) * geometry.slots;
  number = narrow(program_id(0)) * (geometry.slots >> (high - low)) +
           ((slot & ((1 << low) - 1)) | slot >> high << low);
}

// No field that is a count of bits exceeds 15, which spares each shift a test of its range.
Value SlotGroups::field(Field which) const {
  return cast(block_.fields >> 8 * static_cast<int>(which), u32) &
         (which == Field::launch ? 255 : 15);
}

Tiles SlotGroups::combine(const Tiles& tiles, const std::vector<Op>& ops) const {
  const Checker check("a reduction", Location::current());
  Carried totals(tiles);
  const auto butterfly = [&] {
    for (int bit = 0; 1 << bit < geometry_.slots; ++bit) {
      if_then((field(Field::low) <= bit) & (bit < field(Field::high)), [&] {
        Tiles others = totals.get();
        for (Value& tile : others) tile = exchange(check, tile, 0, geometry_.across << bit);
        totals.set(Reducer::combine_pairwise(totals.get(), others, ops));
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

SlotGroupRows::SlotGroupRows(const KernelArguments& arguments, const RowsBlock<InTrace>& block,
                             const Geometry& geometry, const SlotGroups& slot_groups,
                             const Value& skipped)
    : length(multiple_of(block.length, geometry.length_multiple())),
      stretches(narrow(block.stretches)),
      arguments_(arguments),
      block_(block),
      geometry_(geometry),
      slot_groups_(slot_groups),
      tile_(geometry.tile),
      within_(tile_.count_along(0, geometry.slots * geometry.across) % geometry.across) {
  const Value part_bits = slot_groups.field(Field::part_bits);
  part = slot_groups.number / narrow(block.rows) + (slot_groups.member >> part_bits);
  live = (slot_groups.number < narrow(block.num_slot_groups)) & (part < narrow(block.parts));
  const Value slice = slot_groups.number % narrow(block.rows);
  Value rest = slice;
  if (skipped.defined()) {
    const Value in_period = slice % narrow(block.slices) + narrow(skipped);
    rest = slice / narrow(block.slices) * narrow(block.period) + in_period;
    live &= in_period < narrow(block.period);
  }
  numbers = rest * geometry.across + narrow(within_);
  std::vector<Value> coordinates;
  for (const Value& size : std::span(block.sizes).first(max_row_rank(arguments.formula) - 1)) {
    coordinates.push_back(rest % narrow(size));
    rest = rest / narrow(size);
  }
  coordinates.push_back(rest);
  for (std::size_t i = 0; i < block.uses.size(); ++i) {
    const bool is_accumulated = block.uses[i] == Use::accumulated;
    starts_.push_back(!arguments.origin(i).defined() ? Value()
                      : is_accumulated               ? start_of_row(i, {&slice, 1})
                                                     : start_of_row(i, coordinates));
  }
  first_ =
      part * narrow(block.turn) + (slot_groups.member & ((1 << part_bits) - 1)) * geometry.ways;
  room_ = where(live & (first_ < stretches), stretches - first_, 0);
}

Value SlotGroupRows::has_chunk(const Value& start, int index) const {
  return (index < slot_groups_.field(Field::batch)) &
         (start + index * narrow(block_.step) < stretches);
}

Chunk SlotGroupRows::chunk_at(const Value& start, int index, int way) const {
  const Value skip = start + index * narrow(block_.step) + way;
  Value is_taken = index < slot_groups_.field(Field::batch);
  if (way != 0) is_taken &= way < slot_groups_.field(Field::ways);
  const Value first = (cast(first_, i64) + cast(skip, i64)) * tile_.stretch();
  const Value positions = first + tile_.starts();
  Value inside = is_taken & (skip < room_);
  // The last stretch of a row may be cut short.
  if (tile_.starts().shape().numel() > 1 && geometry_.length_multiple() < tile_.stretch())
    inside &= positions < length;
  Chunk chunk = tile_.make_chunk(first, positions, inside);
  chunk.skip = skip;
  return chunk;
}

bool SlotGroupRows::takes_vectors(std::size_t tensor) const {
  return geometry_.takes_vectors(block_.level_of(tensor), arguments_.formula.is_index(tensor));
}

bool SlotGroupRows::is_flattened(std::size_t tensor, const Chunk* chunk) const {
  return chunk != nullptr && takes_vectors(tensor) && tile_.can_flatten(block_.level_of(tensor));
}

Value SlotGroupRows::stride(std::size_t tensor, std::size_t dim) const {
  const Value given = cast(narrow(block_.strides[tensor][dim]), i64);
  const std::size_t contiguous = geometry_.form == Form::columns ? 1 : 0;
  if (!takes_vectors(tensor) || dim == contiguous) return given;
  return multiple_of(
      given, geometry_.multiple(block_.level_of(tensor), arguments_.origin(tensor).dtype()));
}

Value SlotGroupRows::start_of_row(std::size_t tensor, std::span<const Value> coordinates) const {
  Value start = arguments_.origin(tensor);
  if (takes_vectors(tensor)) {
    const int64_t unit = arguments_.formula.is_index(tensor) ? 1 : start.dtype().size();
    start = multiple_of(start, unit * geometry_.multiple(block_.level_of(tensor), start.dtype()));
  }
  const bool is_across = geometry_.form == Form::columns && takes_vectors(tensor);
  Value innermost = cast(coordinates[0], i64);
  if (geometry_.across != 1) innermost = innermost * geometry_.across + within_;
  Value offset = is_across ? innermost : innermost * stride(tensor, 1);
  for (std::size_t dim = 1; dim < coordinates.size(); ++dim)
    offset += cast(coordinates[dim], i64) * stride(tensor, dim + 1);
  return start + offset;
}

std::pair<Value, Operand> SlotGroupRows::reach(std::size_t tensor, const Chunk* chunk) const {
  const Value& start = starts_[tensor];
  if (chunk == nullptr) return {start, live};
  const std::size_t level = block_.level_of(tensor);
  const int64_t span = tile_.span_at(level);
  const auto& [positions, mask] = chunk->places[level];
  // The chunk of a pick knows nothing of slot groups.
  if (!chunk->skip.defined()) return {start + positions * stride(tensor, 0), both(live, mask)};

  const int64_t entries = tile_.stretch() / span;
  const Value first = cast(first_, i64) * entries;
  const Value skip = cast(chunk->skip, i64) * entries;
  if (is_flattened(tensor, chunk)) {
    return {start + (first + tile_.count_along(1, entries)) + skip,
            tile_.flatten(mask.value, *chunk, level)};
  }
  const Value entry =
      first + tile_.make_chunk(0, tile_.starts(), true).places[level].positions / span;
  if (geometry_.form != Form::columns && takes_vectors(tensor)) return {start + entry + skip, mask};
  const Value step = stride(tensor, 0);
  if (geometry_.ways == 1 || arguments_.formula.is_index(tensor))
    return {start + entry * step + skip * step, mask};
  // Counting in bytes saves each element a shift.
  const Value bytes = cast(narrow(step) * start.dtype().size(), i64);
  return {pointer_cast(pointer_cast(start + entry * step, u8) + skip * bytes, start.dtype()), mask};
}

Value SlotGroupRows::read(std::size_t input, const Chunk* chunk, const Operand& other) const {
  const auto [pointers, mask] = reach(input, chunk);
  const Value loaded = arguments_.read(input, pointers, mask, other);
  return is_flattened(input, chunk) ? tile_.unflatten(loaded, *chunk, block_.level_of(input))
                                    : loaded;
}

void SlotGroupRows::write(std::size_t output, const Chunk* chunk, const Value& value,
                          const Operand& mask) const {
  const auto [pointers, inside] = reach(output, chunk);
  reducing::store_where(
      pointers,
      is_flattened(output, chunk) ? tile_.flatten(value, *chunk, block_.level_of(output)) : value,
      both(mask, inside));
}

}  // namespace kiln::generic
