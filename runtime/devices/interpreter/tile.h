#pragma once

#include <kiln/trace.h>

#include <cstdint>
#include <span>
#include <vector>

namespace kiln::interpreter {

/// One element: the bits of its dtype, zero-extended.
using Lane = std::uint64_t;
using Lanes = std::span<const Lane>;

/// A scalar or a tile. A pointer is an offset in bytes into a buffer: an argument, or an item of
/// one.
struct Tile {
  std::vector<Lane> lanes;
  /// For pointers, the index of each lane's buffer.
  std::vector<std::uint32_t> buffers;
  /// While NaNs are tracked, the node that made each lane's; null for one that was loaded.
  std::vector<const Node*> nan_origins;
};

}  // namespace kiln::interpreter
