#include "runtime/devices/interpreter/memory.h"

#include <kiln/atomics.h>

#include <atomic>
#include <cstring>

#include "dsl/format.h"
#include "dsl/trace/attributes.h"
#include "runtime/devices/interpreter/arithmetic.h"

namespace kiln::interpreter {
namespace {

/// What an atomic leaves in memory.
Lane updated(AtomicForm::Kind kind, DType dtype, Lane old, Lane value, Lane expected) {
  if (kind == AtomicForm::Kind::xchg || kind == AtomicForm::Kind::store) return value;
  if (kind == AtomicForm::Kind::cas) return old == expected ? value : old;
  constexpr std::array ops{Op::add, Op::minimum, Op::maximum, Op::bit_and, Op::bit_or, Op::bit_xor};
  const DType computed = dtype.is_float() && dtype.size() == 2 ? f32 : dtype;
  const Lane a = Number::decode(old, dtype).encode(computed);
  const Lane b = Number::decode(value, dtype).encode(computed);
  Lane result = 0;
  evaluate(ops.at(static_cast<std::size_t>(kind)), computed, std::array{Lanes(&a, 1), Lanes(&b, 1)},
           {&result, 1});
  return Number::decode(result, computed).encode(dtype);
}

}  // namespace

Memory::Memory(const Trace& trace, const Launch& launch, std::span<Tile> tiles,
               const ProgramId& program)
    : trace_(trace), tiles_(tiles), program_(program) {
  for (std::size_t i = 0; i < trace.arguments.size(); ++i) {
    Tile& tile = tiles[trace.body.arguments[i]];
    if (const Tensor* tensor = launch.arguments[trace.arguments[i].position].tensor) {
      tile.buffers[0] = buffers_.size();
      buffers_.push_back(
          {trace.arguments[i].name, static_cast<std::byte*>(tensor->data()), tensor->span_bytes()});
    } else {
      tile.lanes[0] = launch.words[i];
    }
  }
}

/// Calls `access(lane, address, an unsigned integer of the element's size)` for each live lane.
template <class Access>
void Memory::for_each_address(const Node& node, Lanes mask, Access access) const {
  const Tile& pointers = tiles_[node.operands[0]];
  if (watcher_ != nullptr) watcher_->begin_operation(node, program_);
  const auto visit = [&](auto element) {
    for (std::size_t i = 0; i < pointers.lanes.size(); ++i) {
      if (!mask.empty() && mask[i] == 0) continue;
      const Buffer& buffer = buffers_[pointers.buffers[i]];
      const Lane offset = pointers.lanes[i];
      const bool inside = offset < buffer.bytes && buffer.bytes - offset >= sizeof element;
      if (!inside || reinterpret_cast<std::uintptr_t>(buffer.data + offset) % sizeof element != 0) {
        report(node, i, inside);
      }
      if (watcher_ != nullptr) [[unlikely]] {
        watcher_->access(buffer.data + offset, sizeof element,
                         node.op == Op::store ? operand(node, 1)[i] : 0);
      }
      access(i, buffer.data + offset, element);
    }
  };
  switch (trace_.types[node.operands[0]].dtype.size()) {
    case 1: return visit(std::uint8_t{});
    case 2: return visit(std::uint16_t{});
    case 4: return visit(std::uint32_t{});
    default: return visit(std::uint64_t{});
  }
}

void Memory::report(const Node& node, std::size_t lane, bool misaligned) const {
  const Buffer& buffer = buffers_[tiles_[node.operands[0]].buffers[lane]];
  const auto bytes = static_cast<std::int64_t>(operand(node, 0)[lane]);
  const DType dtype = trace_.types[node.operands[0]].dtype;
  const std::string fault =
      misaligned
          ? fmt::format("byte {} of '{}' is misaligned for {}", bytes, buffer.name, dtype)
          : fmt::format("offset {} is outside '{}', which spans {} elements of {}",
                        bytes / dtype.size(), buffer.name, buffer.bytes / dtype.size(), dtype);
  fail_in_kernel(trace_.name, node.location,
                 fmt::format("{} in program ({}), lane {}: {}", info(node.op).name,
                             fmt::join(program_, ", "), lane, fault));
}

void Memory::load(const Node& node) const {
  std::vector<Lane>& result = tiles_[node.results[0]].lanes;
  std::ranges::copy(operand(node, 2), result.begin());
  const bool is_boolean = trace_.types[node.results[0]].dtype == boolean;
  for_each_address(node, operand(node, 1),
                   [&](std::size_t i, const std::byte* address, auto element) {
                     std::memcpy(&element, address, sizeof element);
                     result[i] = is_boolean ? Lane(element != 0) : element;
                   });
}

void Memory::store(const Node& node) const {
  const Lanes values = operand(node, 1);
  for_each_address(node, operand(node, 2), [&](std::size_t i, std::byte* address, auto element) {
    element = static_cast<decltype(element)>(values[i]);
    std::memcpy(address, &element, sizeof element);
  });
}

void Memory::atomic(const Node& node) const {
  std::vector<Lane>& result = tiles_[node.results[0]].lanes;
  std::ranges::fill(result, 0);
  const AtomicForm::Kind kind = attribute::get<attribute::Atomic>(node).kind;
  const DType dtype = trace_.types[node.results[0]].dtype;
  const Lanes expected = operand(node, kind == AtomicForm::Kind::cas ? 3 : 1);
  for_each_address(node, operand(node, 2), [&](std::size_t i, std::byte* address, auto element) {
    // Another host thread may be running the kernel at the other end of a flag.
    const std::atomic_ref cell(*reinterpret_cast<decltype(element)*>(address));
    element = cell.load();
    while (kind != AtomicForm::Kind::load &&
           !cell.compare_exchange_weak(
               element, updated(kind, dtype, element, operand(node, 1)[i], expected[i]))) {
    }
    result[i] = element;
  });
}

void Memory::open_list_item(const Node& node) {
  const Lane address = operand(node, 1)[0];
  const Lane bytes = operand(node, 2)[0] * trace_.types[node.results[0]].dtype.size();
  const auto [item, is_new] = items_.try_emplace({address, bytes}, buffers_.size());
  if (is_new)
    buffers_.push_back({name_of(tiles_[node.operands[0]], 0) + "[...]",
                        std::bit_cast<std::byte*>(address), bytes});
  tiles_[node.results[0]].lanes[0] = 0;
  tiles_[node.results[0]].buffers[0] = item->second;
}

std::uintptr_t Memory::address_of(const Tile& pointers, std::size_t lane) const {
  return reinterpret_cast<std::uintptr_t>(buffers_[pointers.buffers[lane]].data) +
         pointers.lanes[lane];
}

}  // namespace kiln::interpreter
