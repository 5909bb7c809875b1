// The tracer's nested regions: loops, branches and combiners, and what may leave them.
#include <algorithm>

#include "dsl/tracer.h"

namespace kiln {
namespace {

/// Each level doubles the work of placing barriers.
constexpr std::size_t max_region_depth = 12;

bool may_be_in_combiner(Op op) {
  constexpr std::array allowed{Op::constant, Op::cast,   Op::bitcast,
                               Op::where,    Op::lookup, Op::inline_ptx};
  return info(op).rule != TypeRule::own || std::ranges::count(allowed, op) != 0;
}

}  // namespace

void Tracer::push_scope(Op op, Location at) {
  scopes_.push_back({.op = op,
                     .number = static_cast<std::uint32_t>(ended_.size()),
                     .location = at,
                     .first_value = static_cast<ValueId>(trace_.types.size()),
                     .first_node = num_nodes_});
  ended_.emplace_back();
}

Node& Tracer::pop_scope(std::span<const Value> yielded, std::span<const Value> operands) {
  emit_effect(Op::yield, yielded, scope().location);
  Scope inner = std::move(scope());
  scopes_.pop_back();
  ended_[inner.number] = inner.location;
  Node& node = emit_effect(inner.op, operands, inner.location);
  node.regions.push_back(std::move(inner.region));
  return node;
}

Value Tracer::open_region(Op op, const Value& count, Location at) {
  type_of(count, at);
  if (scopes_.size() > max_region_depth)
    fail(at, "loops and branches nest at most {} deep", max_region_depth);
  push_scope(op, at);
  scope().operands.push_back(count);
  const Value round = add_value({i64});
  scope().region.arguments.push_back(round.id_);
  for (Value* variable : variables_) {
    if (!is_visible(*variable)) continue;
    scope().operands.push_back(*variable);
    scope().carried.push_back(variable);
    variable->id_ = add_value(type_of(*variable, at)).id_;
    scope().region.arguments.push_back(variable->id_);
  }
  return round;
}

void Tracer::close_region(std::optional<Value> next_condition) {
  const Location at = scope().location;
  const std::vector<Value*> carried = scope().carried;
  const std::vector<Value> operands = scope().operands;
  std::vector<Value> next;
  for (const Value* variable : carried) {
    if (variable == nullptr)
      fail(at,
           "a Var from before this loop or branch is destroyed in it, as happens when its vector "
           "grows");
    const Value current = value_of(scope().region.arguments[next.size() + 1]);
    next.push_back(*variable);
    // Assigning through a `Value&` escapes the Var's own check.
    const std::string before = type_of(current, at).to_string();
    const std::string after = type_of(next.back(), at).to_string();
    if (before != after)
      fail(at, "a Var is {} before this loop or branch, but becomes {} in it", before, after);
  }
  if (next_condition) next.push_back(*next_condition);

  Node& node = pop_scope(next, operands);
  for (std::size_t i = 0; i < carried.size(); ++i) {
    node.results.push_back(add_value(type_of(operands[i + 1], at)).id_);
    carried[i]->id_ = node.results.back();
  }
}

std::vector<Value> Tracer::emit_reduce(
    std::span<const Value> tiles, int axis, const Shape& result,
    const std::function<std::vector<Value>(std::span<const Value>)>& combine, Location at) {
  push_scope(Op::reduce, at);
  std::vector<Value> arguments;
  for (std::size_t i = 0; i < 2 * tiles.size(); ++i) {
    arguments.push_back(add_value({type_of(tiles[i % tiles.size()], at).dtype}));
    scope().region.arguments.push_back(arguments.back().id_);
  }
  const std::vector<Value> combined = combine(arguments);
  for (const Node& node : scope().region.nodes) {
    if (!may_be_in_combiner(node.op) || trace_.types[node.results[0]].shape.rank() != 0)
      fail(node.location,
           "a combiner does arithmetic on scalars, so it cannot use tiles, memory or loops");
  }

  Node& node = pop_scope(combined, tiles);
  node.immediate = axis;
  std::vector<Value> results;
  for (const Value& tile : tiles) {
    results.push_back(add_value({type_of(tile, at).dtype, result}));
    node.results.push_back(results.back().id_);
  }
  return results;
}

void Tracer::check_assignment(const Value& target, const Value& source) const {
  if (target.depth_ >= loop_depth()) return;
  if (scopes_.back().op == Op::reduce && std::ranges::count(variables_, &target) != 0)
    fail(scopes_.back().location, "a combiner cannot assign to a Var");
  if (std::ranges::count(variables_, &target) != 0) return;
  const std::vector<Node>& nodes = scopes_.back().region.nodes;
  const Location at = nodes.empty() ? scopes_.back().location : nodes.back().location;
  // A value from inside is refused where it is next used. One from outside would pass unnoticed.
  if (source.trace_ == serial_ && source.id_ < scopes_.back().first_value) {
    fail(at,
         "the loop or branch at {} assigns to a Value from before it, which would then change even "
         "if that never runs; declare it as a Var",
         to_string(scopes_.back().location));
  }
  for (std::size_t depth = target.depth_ + 1; target.trace_ == serial_ && depth < scopes_.size();
       ++depth) {
    const Scope& loop = scopes_[depth];
    if (loop.op == Op::branch || target.id_ >= loop.first_value ||
        last_use_[target.id_] <= loop.first_node)
      continue;
    fail(at,
         "the loop at {} reads a Value from before it and then assigns to it, but the next round "
         "would not see that; declare it as a Var",
         to_string(loop.location));
  }
}

}  // namespace kiln
