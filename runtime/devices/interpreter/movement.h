// Where the operations that only move elements take them from.
#pragma once

#include "runtime/devices/interpreter/tile.h"

namespace kiln::interpreter {

/// Takes a `broadcast`, `reshape`, `permute`, `exchange` or `gather`. For each lane of its result,
/// it returns the lane of the first operand that the value comes from.
std::vector<std::size_t> source_lanes(const Trace& trace, const Node& node,
                                      std::span<const Tile> tiles);

}  // namespace kiln::interpreter
