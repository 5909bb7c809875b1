// Which row each slot of the generic reducing kernel works on, and where its elements lie.
#pragma once

#include "kernels/schedules/generic/rows.h"

namespace kiln::generic {

/// The slots of a program, and how those of one team are combined.
class Teams {
 public:
  Teams(const RowsBlock<InTrace>& block, const Geometry& geometry);

  /// A u32.
  Value field(Field which) const;

  /// Gives each slot the total of its team, of tiles that have one value for each slot.
  Tiles combine(const Tiles& tiles, const std::vector<Op>& ops) const;

  /// A slot's place in its team, and that team's in the launch. Both are u32.
  Value member;
  Value team;

 private:
  const RowsBlock<InTrace>& block_;
  const Geometry& geometry_;
};

/// One row for each team.
class TeamRows {
 public:
  /// With accumulated outputs, `skipped` rows of each period come before these.
  TeamRows(const KernelArguments& arguments, const RowsBlock<InTrace>& block,
           const Geometry& geometry, const Teams& teams, const Value& skipped);

  /// How far a batch lies after the first.
  Value start_of(const Value& batch) const;
  /// The first `count` chunks of the batch with that start.
  std::vector<Chunk> chunks_at(const Value& start, int count) const;
  /// Whether any team has such a chunk.
  Value has_chunk(const Value& start, int index) const;

  /// Both take a chunk, or with none the entry of each row.
  Value read(std::size_t input, const Chunk* chunk, const Operand& other) const;
  void write(std::size_t output, const Chunk* chunk, const Value& value, const Operand& mask) const;

  Value length;
  /// A row's number among all and its part, which are u32, and whether a slot has such a row and
  /// part.
  Value numbers;
  Value part;
  Value live;

 private:
  std::size_t level_of(std::size_t tensor) const {
    return static_cast<std::size_t>(block_.levels[tensor]) - 1;
  }
  bool takes_vectors(std::size_t tensor) const;
  bool is_flattened(std::size_t tensor, const Chunk* chunk) const;
  Value stride(std::size_t tensor, std::size_t dim) const;
  Value start_of_row(std::size_t tensor) const;
  std::pair<Value, Operand> reach(std::size_t tensor, const Chunk* chunk) const;

  const KernelArguments& arguments_;
  const RowsBlock<InTrace>& block_;
  const Geometry& geometry_;
  const reducing::Lanes& tile_;
  /// Which of the `rows` a team has, and its row's coordinates. The innermost counts slots.
  Value slice_;
  std::vector<Value> coordinates_;
  /// A row's place among those of its slot.
  Value within_;
  Value run_bits_;
  /// The position of a slot in its first chunk, and how many follow that in its row.
  Value first_;
  Value room_;
};

}  // namespace kiln::generic
