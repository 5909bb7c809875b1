// Where the elements of a reducing kernel's tiles lie.
#pragma once

#include "kernels/schedules/reducing/lanes.h"

namespace kiln::reducing {

/// The rows that a program is working on.
struct Rows {
  Value numbers;
  /// Whether each is a row of the call.
  Operand live;
};

class Tiler : public Lanes {
 public:
  Tiler(const KernelArguments& arguments, const Block<InTrace>& block, const FormulaGraph& graph);

  /// Returns the tile of rows that starts at `first`, which is an index into the `count` rows from
  /// `base` on.
  Rows rows_at(const Operand& base, const Value& first, const Value& count) const;
  /// The chunks of a row, of a part or of one iteration, from that position on. They have no masks
  /// if they are known to lie inside the row.
  std::vector<Chunk> chunks_at(const Operand& position, bool is_inside = false) const;
  /// Where the program starts, and how far one iteration is from the next.
  Operand first() const;
  Operand step() const;
  /// The positions that a part takes in one turn.
  Operand turn() const;

  /// Returns the pointers to a tensor's entries for a chunk, and their mask. If `chunk` is null,
  /// there is one entry for each row.
  std::pair<Value, Operand> reach(std::size_t tensor, const Rows& rows, const Chunk* chunk) const;
  /// These convert a value from the shape of those pointers to that of the tiles, and back.
  Value from_memory(std::size_t tensor, const Chunk* chunk, const Value& loaded) const;
  Value to_memory(std::size_t tensor, const Chunk* chunk, const Value& value) const;
  /// Has the GPU fetch one iteration of these rows, for each input that is contiguous in them.
  void prefetch_rows(const Rows& rows, const Operand& position) const;

  /// Where a tensor's entries are in `Chunk::places`.
  std::size_t level_of(std::size_t tensor) const {
    return static_cast<std::size_t>(block_.levels[tensor]) - 1;
  }

  const Value num_rows;
  const Value length;
  const Value parts;
  /// Which tile of rows this program takes, and which part of them.
  Value program = program_id(0);
  Value part = program_id(1);

 private:
  Chunk chunk_at(const Operand& position, int index, bool is_inside) const;
  bool is_flattened(std::size_t tensor) const;
  /// Where a lane of the first chunk is in a later one.
  Value in_chunk(const Value& lanes, int chunk) const;
  Operand offset(std::size_t tensor, Side side, const Value& index) const;

  const KernelArguments& arguments_;
  const Block<InTrace>& block_;
  const TilePlan& plan_;
};

}  // namespace kiln::reducing
