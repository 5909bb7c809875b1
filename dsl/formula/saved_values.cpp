#include "dsl/formula/saved_values.h"
#include "dsl/trace/attributes.h"

#include <map>
#include <set>

namespace kiln {
namespace {

/// Gives the values of several graphs one number if they are the same expression.
class Numbering {
 public:
  /// The first `num_gradients` parameters of the graph are not among those of the others.
  std::vector<std::int64_t> number(const FormulaGraph& graph, std::int64_t num_gradients) {
    const Trace& trace = graph.traced.trace;
    std::vector<std::int64_t> numbers(trace.types.size());
    for (std::size_t i = 0; i < trace.arguments.size(); ++i)
      numbers[trace.body.arguments[i]] =
          find({scalar, trace.arguments[i].position - num_gradients});
    for (ValueId id = 0; id < numbers.size(); ++id) {
      const FormulaGraph::Vertex& vertex = graph[id];
      if (vertex.source != id) continue;
      if (vertex.input) {
        numbers[id] = find({tensor, static_cast<std::int64_t>(*vertex.input) - num_gradients});
      } else if (const Node* node = vertex.node; node != nullptr && node->regions.empty()) {
        Key key{static_cast<std::int64_t>(node->op), attribute::encoded(*node),
                node->fast - node->exact, static_cast<std::int64_t>(graph.dtype(id).code()),
                id - node->results[0]};
        key.insert(key.end(), node->text.begin(), node->text.end());
        for (const ValueId use : vertex.uses) key.push_back(numbers[graph[use].source]);
        numbers[id] = find(key);
      } else if (node != nullptr) {
        numbers[id] = find({unique, std::ssize(known_)});
      }
    }
    return numbers;
  }

 private:
  using Key = std::vector<std::int64_t>;
  static constexpr std::int64_t scalar = -1;
  static constexpr std::int64_t tensor = -2;
  static constexpr std::int64_t unique = -3;

  std::int64_t find(const Key& key) {
    return known_.try_emplace(key, std::ssize(known_)).first->second;
  }

  std::map<Key, std::int64_t> known_;
};

/// Whether two kernels give it the same bits, whatever they fuse and approximate.
bool is_exact(const FormulaGraph& graph, ValueId id) {
  const FormulaGraph::Vertex& vertex = graph[id];
  constexpr std::array exact{Op::cast, Op::broadcast, Op::abs, Op::negate};
  return vertex.input ||
         (vertex.node != nullptr && std::ranges::count(exact, vertex.node->op) != 0 &&
          is_exact(graph, vertex.operands[0]));
}

/// Whether the backward finds the elements that equal an extreme, as the derivative of `max` does.
/// It could miss them with the forward's, if it rounds its elements otherwise.
bool must_recompute(const FormulaGraph& backward, ValueId reduction) {
  const FormulaGraph::Vertex& extreme = backward[reduction];
  if ((extreme.node->op != Op::row_max && extreme.node->op != Op::row_min) ||
      is_exact(backward, extreme.operands[0]))
    return false;
  std::set dependants{extreme.source};
  for (ValueId id = 0; id < backward.traced.trace.types.size(); ++id) {
    if (std::ranges::none_of(backward[id].operands,
                             [&](ValueId use) { return dependants.contains(use); }))
      continue;
    if (backward.dtype(id) == boolean) return true;
    dependants.insert(backward[id].source);
  }
  return false;
}

}  // namespace

std::vector<ValueId> savable_values(const FormulaGraph& forward) {
  std::vector<ValueId> values;
  for (ValueId id = 0; id < forward.traced.trace.types.size(); ++id) {
    const FormulaGraph::Vertex& vertex = forward[id];
    if (vertex.source != id || !vertex.kind || vertex.kind == Reduction::Kind::pick ||
        vertex.span != row_span || !forward.dtype(id).is_float())
      continue;
    const auto gives_it = [&](const Reduction& reduction) {
      return reduction.operand == vertex.operands[0] && reduction.span == row_span &&
             (reduction.kind == vertex.kind || reduction.kind == vertex.wider_kind());
    };
    if (values.size() < num_saved_slots && std::ranges::any_of(forward.reductions, gives_it))
      values.push_back(id);
  }
  return values;
}

void save_values(TracedFormula& forward) {
  const std::size_t first = forward.outputs.size() - num_saved_slots;
  const FormulaGraph graph(forward, (std::uint64_t{1} << first) - 1);
  for (std::size_t output = first; const ValueId id : savable_values(graph))
    forward.outputs[output++] = {id, id, graph.dtype(id), row_span, false};
}

void reuse_values(TracedFormula& backward, const FormulaGraph& forward) {
  const FormulaGraph graph(backward, /*wanted=*/0);
  Numbering numbering;
  const std::vector<std::int64_t> saved = numbering.number(forward, 0);
  const std::vector<std::int64_t> in_backward =
      numbering.number(graph, std::ssize(forward.traced.outputs));
  std::size_t input = backward.inputs.size() - num_saved_slots;
  for (const ValueId value : savable_values(forward)) {
    const std::optional<ValueId> given = backward.inputs[input++].value;
    for (ValueId id = 0; given && id < in_backward.size(); ++id) {
      if (graph[id].kind && in_backward[graph[id].source] == saved[value] &&
          !must_recompute(graph, id))
        backward.replaced[id] = *given;
    }
  }
}

}  // namespace kiln
