// The shape of a reducing kernel's tiles; see dsl/formula/evaluator.h.
#pragma once

#include "kernels/schedules/reducing/block.h"

namespace kiln::reducing {

Operand both(const Operand& a, const Operand& b);
/// A `store` whose three operands broadcast to each other.
void store_where(const Value& pointers, const Value& value, const Operand& mask);

/// A `level` here is an index into `Chunk::places`: 0 for elements, then one for each size of
/// group.
class Lanes {
 public:
  Lanes(int rows, int block, std::span<const std::int64_t> groups);

  /// The positions that a chunk covers.
  std::int64_t stretch() const { return units_ * unit_; }
  /// The elements that share an entry of that level.
  std::int64_t span_at(std::size_t level) const { return level == 0 ? 1 : groups_[level - 1]; }
  bool is_within_row(std::size_t level) const { return level <= groups_.size(); }

  /// Returns the shape that has the extent 1 on each axis of the tiles.
  Shape ones() const;
  /// 0, 1, ..., `count - 1` along an axis of the tiles.
  Value count_along(int axis, std::int64_t count) const;
  /// Where each of a chunk's largest groups starts within it.
  Value starts() const;
  /// `positions` are those of the largest groups, and `inside` says which of them lie in the row.
  Chunk make_chunk(const Operand& first, const Value& positions, const Operand& inside) const;

  /// A vector cannot span axes. So if a group is shorter than one, as a pair that is packed is, the
  /// pointers to contiguous entries have a single axis for the whole chunk.
  bool can_flatten(std::size_t level) const;
  /// These convert a value from the shape of such pointers to that of the tiles, and back.
  Value unflatten(const Value& loaded, const Chunk& chunk, std::size_t level) const;
  Value flatten(const Value& value, const Chunk& chunk, std::size_t level) const;

 protected:
  int rows_;
  std::span<const std::int64_t> groups_;
  /// `unit_` is the size of the largest group, or 1 if there is none. A chunk has `units_` such
  /// groups.
  std::int64_t unit_;
  std::int64_t units_;
};

}  // namespace kiln::reducing
