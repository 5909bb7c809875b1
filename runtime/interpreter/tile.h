#pragma once

#include <kiln/trace.h>

#include <cstdint>
#include <span>
#include <vector>

namespace kiln::interpreter {

/// One element: the bits of its dtype, zero-extended.
using Lane = std::uint64_t;
using Lanes = std::span<const Lane>;

/// A scalar or a tile. A pointer is an offset in bytes from one of the kernel's arguments.
struct Tile {
  std::vector<Lane> lanes;
  /// For pointers, the index of each lane's argument.
  std::vector<std::uint8_t> arguments;
  /// While NaNs are tracked, the node that made each lane's; null for one that was loaded.
  std::vector<const Node*> nan_origins;
};

}  // namespace kiln::interpreter
