// Where the operations that only move elements take them from.
#pragma once

#include "runtime/interpreter/tile.h"

namespace kiln::interpreter {

/// For a `broadcast`, `reshape`, `permute`, `exchange` or `gather`: the lane of its first operand
/// that each lane of its result is.
std::vector<std::size_t> source_lanes(const Trace& trace, const Node& node,
                                      std::span<const Tile> tiles);

/// The coordinates of a lane.
Shape index_of(std::size_t lane, const Shape& shape);

}  // namespace kiln::interpreter
