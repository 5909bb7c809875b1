#pragma once

#include "runtime/devices/interpreter/tile.h"

namespace kiln::interpreter {

/// Adds up floats in f64, and rounds once.
void evaluate_dot(const Trace& trace, const Node& node, std::span<Tile> tiles);

}  // namespace kiln::interpreter
