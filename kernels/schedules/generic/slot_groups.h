// Which row each slot of the generic reducing kernel works on, and where its elements lie.
//
// All of this runs in every thread, and often for few elements. So it counts in 32 bits, and an
// address is a 64-bit start plus products of 32-bit factors, each of which is one instruction.
#pragma once

#include "kernels/schedules/generic/rows.h"

namespace kiln::generic {

inline Value narrow(const Value& index) { return cast(index, u32); }

/// Divides a program's slots into slot groups, each of which reduces one row or one part of it.
class SlotGroups {
 public:
  SlotGroups(const RowsBlock<InTrace>& block, const Geometry& geometry);

  /// Unpacks a field as a u32.
  Value field(Field which) const;

  /// Takes tiles that have one value for each slot, and gives each slot the total of its slot
  /// group.
  Tiles combine(const Tiles& tiles, const std::vector<Op>& ops) const;

  /// `member` is a slot's index in its slot group, and `number` is that group's index in the
  /// launch. Both are u32.
  Value member;
  Value number;

 private:
  const RowsBlock<InTrace>& block_;
  const Geometry& geometry_;
};

/// Gives each slot group one row.
class SlotGroupRows {
 public:
  /// With accumulated outputs, `skipped` rows of each period come before these.
  SlotGroupRows(const KernelArguments& arguments, const RowsBlock<InTrace>& block,
                const Geometry& geometry, const SlotGroups& slot_groups, const Value& skipped);

  /// Returns what one way of each slot has of a chunk. It is chunk `index` of the batch that lies
  /// `start` stretches after the first.
  Chunk chunk_at(const Value& start, int index, int way) const;
  /// Whether any slot group has that chunk.
  Value has_chunk(const Value& start, int index) const;

  /// Both access the elements of a chunk. If `chunk` is null, they access the one entry of each
  /// row.
  Value read(std::size_t input, const Chunk* chunk, const Operand& other) const;
  void write(std::size_t output, const Chunk* chunk, const Value& value, const Operand& mask) const;

  Value length;
  /// These are a row's length in stretches, its index among all rows, and the index of the part.
  /// All are u32.
  Value stretches;
  Value numbers;
  Value part;
  /// Whether a slot has such a row and part.
  Value live;

 private:
  bool takes_vectors(std::size_t tensor) const;
  bool is_flattened(std::size_t tensor, const Chunk* chunk) const;
  Value stride(std::size_t tensor, std::size_t dim) const;
  Value start_of_row(std::size_t tensor, std::span<const Value> coordinates) const;
  std::pair<Value, Operand> reach(std::size_t tensor, const Chunk* chunk) const;

  const KernelArguments& arguments_;
  const RowsBlock<InTrace>& block_;
  const Geometry& geometry_;
  const SlotGroups& slot_groups_;
  const reducing::Lanes& tile_;
  /// A row's place among those of its slot.
  Value within_;
  /// For each tensor that is present, where its row starts.
  std::vector<Value> starts_;
  /// `first_` is how many stretches of the row precede a slot's first, and `room_` is how many
  /// remain.
  Value first_;
  Value room_;
};

}  // namespace kiln::generic
