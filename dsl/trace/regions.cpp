// The tracer's nested regions: loops, branches and combiners.
#include <algorithm>

#include "dsl/trace/tracer.h"

namespace kiln {
namespace {

/// Each level doubles the work of placing barriers.
constexpr std::size_t max_region_depth = 12;

bool may_be_in_combiner(Op op) {
  constexpr std::array allowed{Op::constant, Op::cast,   Op::bitcast,
                               Op::where,    Op::lookup, Op::inline_ptx};
  return info(op).rule != TypeRule::own || std::ranges::count(allowed, op) != 0;
}

void rename(Region& region, const std::unordered_map<ValueId, ValueId>& names) {
  for (Node& node : region.nodes) {
    for (ValueId& operand : node.operands) {
      if (const auto found = names.find(operand); found != names.end()) operand = found->second;
    }
    for (Region& nested : node.regions) rename(nested, names);
  }
}

}  // namespace

void Tracer::push_scope(Op op, Location at) {
  scopes_.push_back({.op = op,
                     .number = static_cast<std::uint32_t>(ended_.size()),
                     .location = at,
                     .first_node = num_nodes_});
  ended_.emplace_back();
}

Node& Tracer::pop_scope(std::vector<ValueId> operands) {
  Scope inner = std::move(scope());
  scopes_.pop_back();
  ended_[inner.number] = inner.location;
  scope().span = std::min(scope().span, inner.span);
  Node& node = add_node(inner.op, std::move(operands), inner.location);
  node.regions.push_back(std::move(inner.region));
  return node;
}

ValueId Tracer::take_alias(ValueId of) {
  if (spare_aliases_.empty()) return add_id(ValueType(trace_.types[of]));
  const ValueId alias = spare_aliases_.back();
  spare_aliases_.pop_back();
  trace_.types[alias] = trace_.types[of];
  scope_of_[alias] = scope().number;
  return alias;
}

void Tracer::open_region(Op op, ValueId count, Location at) {
  type_of(value_of(count), at);
  if (scopes_.size() > max_region_depth)
    fail(at, "loops and branches nest at most {} deep", max_region_depth);
  push_scope(op, at);
  scope().count = count;
  scope().region.arguments.push_back(add_id({i64}));
  int off_the_stack = 0;
  for (Value* variable : variables_) {
    if (!is_visible(*variable)) continue;
    const ValueId before = std::exchange(variable->id_, take_alias(variable->id_));
    spans_[variable->id_] = spans_[before];
    scope().carried.push_back({variable, before, variable->id_});
    off_the_stack += is_off_the_stack(variable);
  }
  has_met_containers_ = has_met_containers_ || off_the_stack > 1;
}

// Otherwise a kernel's size would be its variables times its branches.
void Tracer::drop_unchanged(Scope& scope) {
  std::unordered_map<ValueId, ValueId> names;
  std::erase_if(scope.carried, [&](const Carried& carried) {
    if (carried.variable->id_ != carried.inside) return false;
    if (const std::size_t use = std::exchange(last_use_[carried.inside], 0); use != 0) {
      names[carried.inside] = carried.before;
      last_use_[carried.before] = std::max(last_use_[carried.before], use);
    }
    carried.variable->id_ = carried.before;
    spare_aliases_.push_back(carried.inside);
    return true;
  });
  if (!names.empty()) rename(scope.region, names);
}

bool Tracer::close_region(std::optional<ValueId> next_condition) {
  const Location at = scope().location;
  std::vector<ValueId> yielded;
  std::vector<ValueId> operands{scope().count};
  for (const auto& [variable, before, inside] : scope().carried) {
    if (variable == nullptr)
      fail(at,
           "a Var from before this loop or branch is destroyed in it, as happens when its vector "
           "grows; reserve the vector's capacity first");
    if (variable->id_ == inside) continue;
    // Assigning through a `Value&` escapes the Var's own check.
    if (const ValueType type = type_of(*variable, at); type != trace_.types[inside])
      fail(at, "a Var is {} before this loop or branch, but becomes {} in it",
           trace_.types[inside].to_string(), type.to_string());
    scope().region.arguments.push_back(inside);
    operands.push_back(before);
    yielded.push_back(variable->id_);
  }
  // Carrying a variable costs about as much as an operation does.
  num_nodes_ += yielded.size();
  if (next_condition) yielded.push_back(*next_condition);
  add_node(Op::yield, std::move(yielded), at);
  drop_unchanged(scope());
  check_replaced(scope());

  const std::uint32_t number = scope().number;
  const std::vector<Carried> changed = std::move(scope().carried);
  const std::optional<FirstPass> first_pass = std::move(scope().first_pass);
  const std::int64_t span = std::min(scope().span, least_span(operands));
  Node& node = pop_scope(std::move(operands));
  for (const auto& [variable, before, inside] : changed) {
    variable->id_ = node.results.emplace_back(add_id(ValueType(trace_.types[before])));
    if (trace_.types[before].shape.rank() != 0) spans_[variable->id_] = span;
  }
  if (first_pass) compare_passes(*first_pass, node);
  // Within a second pass nothing is repeated, so that nesting does not double the work.
  const auto is_second_pass = [](const Scope& outer) { return outer.first_pass.has_value(); };
  // A branch runs once at most, so what it leaves behind is an error only where it is used.
  if (!options_.repeats || first_pass || std::ranges::any_of(scopes_, is_second_pass) ||
      (node.op == Op::branch && !survivors().empty())) {
    expire_survivors(number);
    return true;
  }
  std::vector<ValueId> left = replace_survivors(node, number);
  FirstPass done{std::move(node), std::move(left)};
  scope().region.nodes.pop_back();
  for (const auto& [variable, before, inside] : changed) variable->id_ = before;
  open_region(done.node.op, done.node.operands[0], at);
  scope().first_pass = std::move(done);
  return false;
}

void Tracer::copy_node(const Trace& from, const Node& node,
                       std::unordered_map<ValueId, ValueId>& ids, const Shape& tile) {
  std::vector<ValueId> operands(node.operands.size());
  std::ranges::transform(node.operands, operands.begin(), [&](ValueId id) { return ids.at(id); });
  if (node.op == Op::broadcast && tile.rank() == 0) {
    ids[node.results[0]] = operands[0];
    return;
  }
  const auto define = [&](ValueId id) {
    return ids[id] =
               add_id({from.types[id].dtype, from.types[id].shape.rank() == 0 ? Shape{} : tile});
  };
  for (const Region& region : node.regions) {
    push_scope(node.op, node.location);
    for (const ValueId id : region.arguments) scope().region.arguments.push_back(define(id));
    for (const Node& inner : region.nodes) copy_node(from, inner, ids, tile);
  }
  Node& copy = node.regions.empty() ? add_node(node.op, std::move(operands), node.location)
                                    : pop_scope(std::move(operands));
  attribute::copy(node, copy);
  copy.text = node.text;
  copy.exact = node.exact;
  copy.fast = node.fast || (fast_math.value_or(false) && !node.exact && !node.results.empty() &&
                            has_approximation(node.op, from.types[node.results[0]].dtype));
  for (const ValueId id : node.results) copy.results.push_back(define(id));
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

  emit_effect(Op::yield, combined, at);
  Node& node = pop_scope(ids_of(tiles));
  attribute::set(node, attribute::Axis{axis});
  std::vector<Value> results;
  for (const Value& tile : tiles) {
    results.push_back(add_value({type_of(tile, at).dtype, result}));
    node.results.push_back(results.back().id_);
  }
  return results;
}

}  // namespace kiln
