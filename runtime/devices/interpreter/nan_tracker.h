#pragma once

#include <array>
#include <string>

#include "runtime/devices/interpreter/tile.h"

namespace kiln::interpreter {

/// Finds the operation that made the first NaN to be stored. A NaN that was loaded is not the
/// kernel's, and one in a masked-off lane or an untaken branch does no harm.
class NanTracker {
 public:
  explicit NanTracker(const Trace& trace) : trace_(trace) {}

  /// Called after each node has been evaluated.
  void follow(const Node& node, std::span<Tile> tiles, const std::array<std::int64_t, 3>& program);

  /// Returns the operation that made the NaN, or null if no such NaN was stored.
  const Node* origin() const { return origin_; }
  /// Where it was stored.
  const std::string& destination() const { return destination_; }

 private:
  bool is_nan(std::span<const Tile> tiles, ValueId id, std::size_t lane) const;
  const Node* origin_of(const Node& node, std::span<const Tile> tiles, std::size_t lane) const;
  void watch_store(const Node& node, std::span<const Tile> tiles,
                   const std::array<std::int64_t, 3>& program);

  const Trace& trace_;
  const Node* origin_ = nullptr;
  std::string destination_;
};

}  // namespace kiln::interpreter
