#include "runtime/devices/interpreter/nan_tracker.h"

#include <cmath>

#include "dsl/format.h"

namespace kiln::interpreter {
namespace {

const Node* origin_in(const Tile& tile, std::size_t lane) {
  return tile.nan_origins.empty() ? nullptr : tile.nan_origins[lane];
}

}  // namespace

bool NanTracker::is_nan(std::span<const Tile> tiles, ValueId id, std::size_t lane) const {
  const ValueType& type = trace_.types[id];
  return !type.pointer && type.dtype.is_float() &&
         std::isnan(Number::decode(tiles[id].lanes[lane], type.dtype).to_double());
}

const Node* NanTracker::origin_of(const Node& node, std::span<const Tile> tiles,
                                  std::size_t lane) const {
  if (node.op == Op::load || node.op == Op::atomic) return nullptr;
  if (node.op == Op::where) {
    const bool first = tiles[node.operands[0]].lanes[lane] != 0;
    return origin_in(tiles[node.operands[first ? 1 : 2]], lane);
  }
  for (const ValueId id : node.operands) {
    // Any other operation is taken to use every lane of its operands.
    const std::size_t count = tiles[id].lanes.size();
    const bool elementwise = count == tiles[node.results[0]].lanes.size() &&
                             node.op != Op::permute && node.op != Op::exchange &&
                             node.op != Op::gather && node.op != Op::dot;
    for (std::size_t i = elementwise ? lane : 0; i < (elementwise ? lane + 1 : count); ++i) {
      if (is_nan(tiles, id, i)) return origin_in(tiles[id], i);
    }
  }
  return &node;
}

void NanTracker::watch_store(const Node& node, std::span<const Tile> tiles,
                             const std::array<std::int64_t, 3>& program) {
  const Tile& pointers = tiles[node.operands[0]];
  for (std::size_t lane = 0; lane < pointers.lanes.size() && origin_ == nullptr; ++lane) {
    if (node.operands.size() > 2 && tiles[node.operands[2]].lanes[lane] == 0) continue;
    origin_ = origin_in(tiles[node.operands[1]], lane);
    if (origin_ == nullptr) continue;
    // Buffers are numbered by their place among the pointer arguments.
    std::size_t argument = 0;
    while (tiles[trace_.body.arguments[argument]].buffers != std::vector{pointers.buffers[lane]})
      ++argument;
    destination_ = fmt::format("offset {} of '{}' by program ({})",
                               pointers.lanes[lane] / trace_.types[node.operands[0]].dtype.size(),
                               trace_.arguments[argument].name, fmt::join(program, ", "));
  }
}

void NanTracker::follow(const Node& node, std::span<Tile> tiles,
                        const std::array<std::int64_t, 3>& program) {
  if (origin_ != nullptr || is_control_flow(node.op)) return;
  if (node.op == Op::store) return watch_store(node, tiles, program);
  for (const ValueId id : node.results) {
    tiles[id].nan_origins.assign(tiles[id].lanes.size(), nullptr);
    for (std::size_t lane = 0; lane < tiles[id].lanes.size(); ++lane) {
      if (is_nan(tiles, id, lane)) tiles[id].nan_origins[lane] = origin_of(node, tiles, lane);
    }
  }
}

}  // namespace kiln::interpreter
