#include "runtime/launch/uniform_values.h"

#include "dsl/trace/attributes.h"
#include "runtime/devices/host/float_environment.h"
#include "runtime/devices/interpreter/arithmetic.h"

namespace kiln {

std::optional<std::size_t> UniformValues::find(const ValueGraph& graph, ValueId id) const {
  if (graph[id].argument >= 0) return graph[id].argument;
  const auto found = slots_.find(graph[id].id);
  return found == slots_.end() ? std::nullopt : std::optional(found->second);
}

std::size_t UniformValues::add(const ValueGraph& graph, ValueId id) {
  std::size_t slot = 0;
  for (std::vector pending{id}; !pending.empty();) {
    const ValueGraph::Vertex& vertex = graph[pending.back()];
    if (const std::optional<std::size_t> known = find(graph, vertex.id)) {
      slot = *known;
      pending.pop_back();
      continue;
    }
    const DType dtype = graph.type(vertex).dtype;
    Step step{vertex.node, dtype, dtype, {}};
    const std::size_t waiting = pending.size();
    for (std::size_t i = 0; i < vertex.node->operands.size(); ++i) {
      const ValueGraph::Vertex& operand = graph.operand(vertex, i);
      const std::optional<std::size_t> known = find(graph, operand.id);
      if (!known) pending.push_back(operand.id);
      step.operands.at(i) = static_cast<std::uint32_t>(known.value_or(0));
      if (i == 0) step.operand_dtype = graph.type(operand).dtype;
    }
    if (pending.size() != waiting) continue;
    slots_[vertex.id] = graph.trace().body.arguments.size() + steps_.size();
    steps_.push_back(step);
    has_floats_ = has_floats_ || dtype.is_float() || step.operand_dtype.is_float();
  }
  return slot;
}

void UniformValues::compute(Slots slots, std::size_t first, const Grid& grid) const {
  std::optional<DefaultFloatEnvironment> environment;
  if (has_floats_) environment.emplace();
  for (const Step& step : steps_) {
    const auto operand = [&](std::size_t index) { return slots.subspan(step.operands[index], 1); };
    std::uint64_t& result = slots[first++];
    switch (step.node->op) {
      case Op::constant: result = attribute::get<attribute::Bits>(*step.node); break;
      case Op::num_programs: result = grid.size[attribute::get<attribute::Axis>(*step.node)]; break;
      case Op::cast:
        result = Number::decode(operand(0)[0], step.operand_dtype).encode(step.dtype);
        break;
      case Op::bitcast:
      case Op::multiple_of: result = operand(0)[0]; break;
      case Op::where: result = operand(operand(0)[0] != 0 ? 1 : 2)[0]; break;
      default: {
        const std::array<interpreter::Lanes, 3> operands{operand(0), operand(1), operand(2)};
        interpreter::evaluate(step.node->op, step.operand_dtype, operands, {&result, 1});
      }
    }
  }
}

}  // namespace kiln
