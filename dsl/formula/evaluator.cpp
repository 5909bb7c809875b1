#include "dsl/formula/evaluator.h"

#include <kiln/language.h>
#include <kiln/maths.h>

#include "dsl/trace/attributes.h"
#include "dsl/trace/checker.h"

namespace kiln {

Evaluator::Evaluator(const FormulaGraph& graph, std::span<const Value> parameters,
                     const Value& length, Approximation approximation, Load load)
    : graph_(graph),
      tracer_(Tracer::current(graph.traced.trace.location)),
      length_(length),
      approximation_(approximation),
      load_(std::move(load)) {
  const Trace& trace = graph.traced.trace;
  for (std::size_t i = 0; i < trace.arguments.size(); ++i) {
    const ValueId id = trace.body.arguments[i];
    if (!trace.types[id].pointer) set(id, parameters[trace.arguments[i].position], nullptr);
  }
}

Value Evaluator::value(ValueId id, const Chunk* chunk) const {
  const Vertex& vertex = graph_[id];
  return tracer_.value_of(
      (graph_.is_per_row(vertex.span) ? values_ : chunk->values).at(vertex.source));
}

void Evaluator::set(ValueId id, const Value& value, Chunk* chunk) {
  (chunk != nullptr ? chunk->values : values_)[id] = Tracer::id_of(value);
}

bool Evaluator::approximates(Op op, std::int64_t span) const {
  if (approximation_ == Approximation::all) return true;
  if (approximation_ == Approximation::none || span != 1) return false;
  return op == Op::exp || op == Op::exp2 || op == Op::sigmoid || op == Op::rsqrt ||
         (approximation_ == Approximation::quotients && (op == Op::divide || op == Op::sqrt));
}

Reducer Evaluator::reducer_for(const Reduction& reduction) const {
  return {reduction.kind, graph_.dtype(reduction.operand),
          reduction.fast.value_or(approximates(Op::exp, 1))};
}

void Evaluator::prepare(int pass) {
  for (const ValueId id : graph_.passes[pass].per_row) compute(id, nullptr);
}

void Evaluator::load(int pass, Chunk& chunk) {
  for (const ValueId id : graph_.passes[pass].within_row) {
    if (graph_[id].input) compute(id, &chunk);
  }
}

void Evaluator::compute(int pass, Chunk& chunk) {
  for (const ValueId id : graph_.passes[pass].within_row) compute(id, &chunk);
}

void Evaluator::compute(ValueId id, Chunk* chunk) {
  if ((chunk != nullptr ? chunk->values : values_).contains(id)) return;
  const Vertex& vertex = graph_[id];
  if (vertex.input) return set(id, load_(*vertex.input, chunk), chunk);
  if (vertex.kind == Reduction::Kind::pick) return set(id, pick(vertex), nullptr);
  if (vertex.kind) return reduce_groups(graph_.reductions[vertex.reduction], *chunk);
  if (vertex.node->op == Op::row_position) {
    const Value positions = chunk->places[0].positions;
    const std::int64_t span = attribute::get<attribute::Span>(*vertex.node);
    return set(id, span == row_span ? positions : positions % span, chunk);
  }
  if (vertex.node->op == Op::row_length) return set(id, length_, nullptr);
  if (const Value is_chosen = compare_position(vertex, chunk); is_chosen.defined())
    return set(id, is_chosen, chunk);
  copy_node(vertex, chunk);
}

/// Within a chunk, 32 bits tell whether an element is at a row's chosen position.
Value Evaluator::compare_position(const Vertex& vertex, const Chunk* chunk) const {
  if (vertex.node->op != Op::equal || chunk == nullptr || !chunk->lanes.defined()) return {};
  for (const int side : {0, 1}) {
    const Node* node = graph_[vertex.operands[side]].node;
    const ValueId chosen = vertex.operands[1 - side];
    if (node == nullptr || node->op != Op::row_position ||
        attribute::get<attribute::Span>(*node) != row_span ||
        !graph_.is_per_row(graph_[chosen].span))
      continue;
    const Value lane = cast(value(chosen, nullptr) - chunk->first, u64);
    return cast(chunk->lanes, u32) == cast(minimum(lane, UINT32_MAX), u32);
  }
  return {};
}

void Evaluator::copy_node(const Vertex& vertex, Chunk* chunk) {
  // The compiler would decide both by a value's uses, and those differ from one plan to another.
  Node node = *vertex.node;
  node.exact |= !node.fast && !approximates(node.op, vertex.span) &&
                has_approximation(node.op, graph_.dtype(vertex.source));
  if (node.op == Op::multiply && !vertex.is_fusible && graph_.dtype(vertex.source).is_float())
    attribute::set(node, attribute::Unfused{true});
  const Checker check(info(node.op).spelling, node.location);
  std::vector<Operand> operands;
  operands.reserve(vertex.uses.size());
  for (const ValueId use : vertex.uses) operands.emplace_back(value(use, chunk));
  const Shape tile = check.common_shape(operands);
  std::unordered_map<ValueId, ValueId> ids;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const bool is_tile = graph_.traced.trace.types[vertex.uses[i]].shape.rank() != 0;
    ids[vertex.uses[i]] =
        Tracer::id_of(is_tile ? check.broadcast(operands[i].value, tile) : operands[i].value);
  }
  const FastMath fast(approximates(node.op, vertex.span));
  tracer_.copy_node(graph_.traced.trace, node, ids, tile);
  for (const ValueId id : node.results) set(id, tracer_.value_of(ids.at(id)), chunk);
}

void Evaluator::reduce_groups(const Reduction& reduction, Chunk& chunk) {
  const auto level = std::ranges::find(graph_.groups, reduction.span) - graph_.groups.begin();
  const Reducer reducer = reducer_for(reduction);
  const Value terms = broadcast_to(value(reduction.operand, &chunk), chunk.shape);
  const Value positions = chunk.places[0].positions - chunk.places[level + 1].positions;
  const Reducer::Job job{
      reducer, std::vector(1, reducer.of_elements(terms, positions, chunk.in_group, false))};
  const Value count = full({}, reduction.span, i64);
  const int axis = chunk.shape.rank() - 1 - static_cast<int>(level);
  set_results(reduction, Reducer::combine({&job, 1}, axis, count)[0], count, &chunk);
}

Value Evaluator::pick(const Vertex& vertex) {
  const Value given = value(vertex.operands[1], nullptr);
  const Value index = given.shape().rank() == 0 ? broadcast_to(given, {1, 1}) : given;
  const Value is_inside = (index >= 0) & (index < length_);
  Chunk element{index.shape(), {{index, is_inside}}};
  for (const ValueId id : graph_.within_row({vertex.operands[0]})) compute(id, &element);
  // As in a sum, -0 becomes 0.
  return where(is_inside, value(vertex.operands[0], &element), 0) + 0;
}

Tiles Evaluator::elements_of(const Reduction& reduction, const Chunk& chunk) const {
  return reducer_for(reduction).of_elements(
      broadcast_to(value(reduction.operand, &chunk), chunk.shape), chunk.places[0].positions,
      chunk.places[0].mask, reduction.is_filled);
}

std::vector<Reducer::Job> Evaluator::jobs(int pass, std::span<Chunk> chunks) {
  for (Chunk& chunk : chunks) compute(pass, chunk);
  std::vector<Reducer::Job> all;
  for (const std::size_t number : graph_.passes[pass].reductions) {
    const Reduction& reduction = graph_.reductions[number];
    std::vector<Tiles> states;
    for (const Chunk& chunk : chunks) states.push_back(elements_of(reduction, chunk));
    all.push_back({reducer_for(reduction), states});
  }
  return all;
}

std::vector<Reducer::Job> Evaluator::empty_jobs(int pass) const {
  std::vector<Reducer::Job> all;
  for (const std::size_t number : graph_.passes[pass].reductions)
    all.push_back({reducer_for(graph_.reductions[number]), {}});
  return all;
}

void Evaluator::finish(int pass, std::span<const Tiles> states) {
  for (std::size_t i = 0; i < states.size(); ++i)
    set_results(graph_.reductions[graph_.passes[pass].reductions[i]], states[i], length_, nullptr);
}

void Evaluator::set_results(const Reduction& reduction, const Tiles& state, const Value& count,
                            Chunk* chunk) {
  const FastMath fast(reduction.fast.value_or(approximation_ == Approximation::all));
  for (const ValueId id : reduction.results)
    set(id, reducer_for(reduction).result(graph_[id].node->op, state, count), chunk);
}

}  // namespace kiln
