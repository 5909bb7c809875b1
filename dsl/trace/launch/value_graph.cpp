#include "dsl/trace/launch/value_graph.h"
#include "dsl/trace/attributes.h"

#include <kiln/number.h>

#include <algorithm>
#include <array>
#include <map>

namespace kiln {
namespace {

/// Whether the result depends on nothing but the operands and the grid, element by element.
bool is_computable(Op op) {
  constexpr std::array others{Op::constant, Op::num_programs, Op::cast,
                              Op::bitcast,  Op::where,        Op::multiple_of};
  return info(op).rule != TypeRule::own || std::ranges::count(others, op) != 0;
}

}  // namespace

/// The operation, its attribute, the result's dtype, size and last extent, and three operands.
struct ValueGraph::Numbering : std::map<std::array<std::int64_t, 8>, ValueId> {};

ValueGraph::ValueGraph(const Trace& trace) : trace_(trace) {
  vertices_.reserve(trace.types.size());
  for (ValueId id = 0; id < trace.types.size(); ++id) vertices_.push_back({id});
  for (std::size_t i = 0; i < trace.body.arguments.size(); ++i) {
    Vertex& vertex = vertices_[trace.body.arguments[i]];
    vertex.argument = static_cast<int>(i);
    vertex.is_uniform = !type(vertex).pointer;
    vertex.is_size = vertex.is_uniform && type(vertex).dtype == i64;
  }
  Numbering numbering;
  add(trace.body, numbering);
}

void ValueGraph::add(const Region& region, Numbering& numbering) {
  for (const Node& node : region.nodes) {
    nodes_.push_back(&node);
    has_descriptor_ = has_descriptor_ || node.op == Op::block;
    if (is_control_flow(node.op)) add_carried(node);
    for (const Region& nested : node.regions) add(nested, numbering);
    if (node.regions.empty() && node.results.size() == 1) add_result(node, numbering);
  }
}

void ValueGraph::add_carried(const Node& node) {
  const Region& body = node.regions[0];
  if (node.op == Op::loop) vertices_[body.arguments[0]].loop = &node;
  for (std::size_t i = 0; i < node.results.size(); ++i) {
    for (const ValueId id : {body.arguments[i + 1], node.results[i]})
      vertices_[id].carried = {node.operands[i + 1], body.nodes.back().operands[i]};
  }
}

void ValueGraph::add_result(const Node& node, Numbering& numbering) {
  Vertex& vertex = vertices_[node.results[0]];
  const ValueType& result = type(vertex);
  if (node.op == Op::broadcast || node.op == Op::reshape || node.op == Op::permute ||
      (node.op == Op::cast && trace_.types[node.operands[0]].dtype == result.dtype)) {
    vertex.id = vertices_[node.operands[0]].id;
    return;
  }
  vertex.node = &node;
  const auto all = [&](bool Vertex::* property) {
    return std::ranges::all_of(node.operands, [&](ValueId id) { return (*this)[id].*property; });
  };
  vertex.is_uniform = is_computable(node.op) && all(&Vertex::is_uniform);
  vertex.is_size = vertex.is_uniform && !result.dtype.is_float() && node.op != Op::bitcast &&
                   all(&Vertex::is_size);
  vertex.constant = fold(vertex);

  const bool is_leaf = node.op == Op::program_id || node.op == Op::arange;
  const bool is_index = !result.pointer && !result.dtype.is_float();
  if (!is_leaf && !vertex.is_uniform && !(is_index && is_computable(node.op))) return;
  Numbering::key_type key{static_cast<std::int64_t>(node.op), attribute::encoded(node),
                          static_cast<std::int64_t>(result.dtype.code())};
  if (!vertex.is_uniform && result.shape.rank() != 0) {
    key[3] = result.shape.numel();
    key[4] = result.shape[result.shape.rank() - 1];
  }
  for (std::size_t i = 0; i < node.operands.size(); ++i) key.at(5 + i) = operand(vertex, i).id;
  vertex.id = numbering.try_emplace(key, vertex.id).first->second;
}

std::optional<std::int64_t> ValueGraph::fold(const Vertex& vertex) const {
  const std::vector<ValueId>& operands = vertex.node->operands;
  if (!vertex.is_size ||
      !std::ranges::all_of(operands, [&](ValueId id) { return (*this)[id].constant.has_value(); }))
    return std::nullopt;
  const auto bits = [&](std::size_t index) -> std::uint64_t {
    return operand(vertex, index).constant.value_or(0);
  };
  const auto wrapped = [&](std::uint64_t result) {
    return Number::decode(result, type(vertex).dtype).encode(i64);
  };
  switch (vertex.node->op) {
    case Op::constant: return wrapped(attribute::get<attribute::Bits>(*vertex.node));
    case Op::cast: return type(vertex).dtype == boolean ? bits(0) != 0 : wrapped(bits(0));
    case Op::negate: return wrapped(-bits(0));
    case Op::add: return wrapped(bits(0) + bits(1));
    case Op::subtract: return wrapped(bits(0) - bits(1));
    case Op::multiply: return wrapped(bits(0) * bits(1));
    default: return std::nullopt;
  }
}

}  // namespace kiln
