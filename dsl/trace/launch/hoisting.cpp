#include "dsl/trace/launch/hoisting.h"

#include <algorithm>
#include <bit>

namespace kiln {
namespace {

using Vertex = ValueGraph::Vertex;

bool is_costly(const ValueGraph& graph, const Vertex& vertex) {
  if (vertex.node->fast) return false;
  return info(vertex.node->op).rule == TypeRule::real ||
         (vertex.divides() && !graph.operand(vertex, 1).constant);
}

void add_once(std::vector<ValueId>& ids, ValueId id, std::size_t limit) {
  if (ids.size() < limit && std::ranges::count(ids, id) == 0) ids.push_back(id);
}

}  // namespace

Hoisting::Hoisting(const ValueGraph& graph) {
  if (graph.has_descriptor()) return;
  // Whether a uniform value has a costly step in it, and whether it has an input. LLVM folds one
  // that has none.
  std::vector<bool> costly(graph.size());
  std::vector<bool> varies(graph.size());
  for (const ValueId id : graph.trace().body.arguments) varies[id] = true;

  for (const Node* node : graph.nodes()) {
    const Vertex* result = node->results.empty() ? nullptr : &graph[node->results[0]];
    const bool is_uniform = result != nullptr && result->is_uniform;
    if (is_uniform && result->node != node) continue;
    for (const ValueId operand : node->operands) {
      const ValueId id = graph[operand].id;
      if (is_uniform) {
        costly[result->id] = costly[result->id] || costly[id];
        varies[result->id] = varies[result->id] || varies[id];
      } else if (costly[id] && varies[id]) {
        add_once(values, id, max_values);
      }
    }
    if (is_uniform) {
      costly[result->id] = costly[result->id] || is_costly(graph, *result);
      varies[result->id] = varies[result->id] || node->op == Op::num_programs;
    } else if (result != nullptr && result->node == node && result->divides()) {
      const Vertex& divisor = graph.operand(*result, 1);
      const DType dtype = graph.type(divisor).dtype;
      if (divisor.is_uniform && varies[divisor.id] && dtype.is_integer() && dtype != u64) {
        add_once(divisors, divisor.id, max_divisors);
        // Host and device may round a float differently, so both must take the host's divisor.
        if (!divisor.is_size) add_once(values, divisor.id, max_values);
      }
    }
  }
  std::erase_if(divisors, [&](ValueId id) {
    return !graph[id].is_size && std::ranges::count(values, id) == 0;
  });
}

Multiplier::Multiplier(std::uint64_t divisor) {
  if (divisor == 0) return;
  shift = std::bit_width(divisor - 1);
  const __uint128_t excess = (std::uint64_t{1} << shift) - divisor;
  factor = static_cast<std::uint64_t>((excess << 64) / divisor) + 1;
}

}  // namespace kiln
