// The interpreter's accesses to memory, each of which is checked.
#pragma once

#include <map>

#include "runtime/devices/backend.h"
#include "runtime/devices/interpreter/tile.h"
#include "runtime/devices/interpreter/watcher.h"

namespace kiln::interpreter {

class Memory {
 public:
  /// Sets the tiles of the trace's arguments. It refers to `tiles` and `program`.
  Memory(const Trace& trace, const Launch& launch, std::span<Tile> tiles, const ProgramId& program);

  void load(const Node& node) const;
  void store(const Node& node) const;
  void atomic(const Node& node) const;
  void open_list_item(const Node& node);

  std::uintptr_t address_of(const Tile& pointers, std::size_t lane) const;
  const std::string& name_of(const Tile& pointers, std::size_t lane) const {
    return buffers_[pointers.buffers[lane]].name;
  }

 private:
  struct Buffer {
    std::string name;
    std::byte* data = nullptr;
    std::size_t bytes = 0;
  };

  Lanes operand(const Node& node, std::size_t index) const {
    return index < node.operands.size() ? Lanes(tiles_[node.operands[index]].lanes) : Lanes();
  }
  template <class Access>
  void for_each_address(const Node& node, Lanes mask, Access access) const;
  [[noreturn]] void report(const Node& node, std::size_t lane, bool misaligned) const;

  const Trace& trace_;
  std::span<Tile> tiles_;
  const ProgramId& program_;
  Watcher* watcher_ = Watcher::current();
  std::vector<Buffer> buffers_;
  /// The buffer of a list's item, by its address and length.
  std::map<std::pair<Lane, Lane>, std::uint32_t> items_;
};

}  // namespace kiln::interpreter
