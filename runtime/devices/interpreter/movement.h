// Where the operations that only move elements take them from.
#pragma once

#include "runtime/devices/interpreter/tile.h"

namespace kiln::interpreter {

/// For a `broadcast`, `reshape`, `permute`, `exchange` or `gather`: the lane of its first operand
/// that each lane of its result is.
std::vector<std::size_t> source_lanes(const Trace& trace, const Node& node,
                                      std::span<const Tile> tiles);

}  // namespace kiln::interpreter
