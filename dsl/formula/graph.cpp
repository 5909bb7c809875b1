#include "dsl/formula/graph.h"

#include <algorithm>
#include <map>
#include <set>

#include "dsl/ops/shapes.h"
#include "dsl/trace/attributes.h"

namespace kiln {
namespace {

using Kind = Reduction::Kind;
using Vertex = FormulaGraph::Vertex;

bool is(const Vertex& vertex, Op op) { return vertex.node != nullptr && vertex.node->op == op; }

/// Adds what a node uses from outside it.
void add_uses(const Node& node, std::set<ValueId>& inside, std::vector<ValueId>& uses) {
  for (const ValueId id : node.operands) {
    if (!inside.contains(id)) uses.push_back(id);
  }
  for (const Region& region : node.regions) {
    inside.insert(region.arguments.begin(), region.arguments.end());
    for (const Node& inner : region.nodes) {
      add_uses(inner, inside, uses);
      inside.insert(inner.results.begin(), inner.results.end());
    }
  }
}

}  // namespace

FormulaGraph::FormulaGraph(TracedFormula formula, std::uint64_t wanted)
    : traced(std::move(formula)), groups(traced.groups), fillers(traced.inputs.size(), 0) {
  add_vertices();
  std::vector<ValueId> roots;
  std::vector<std::int64_t> spans;
  for (std::size_t i = 0; i < traced.outputs.size(); ++i) {
    if ((wanted >> i & 1) == 0) continue;
    roots.insert(roots.end(), {traced.outputs[i].value, traced.outputs[i].unrounded});
    spans.push_back(traced.outputs[i].span);
  }
  for (const Node* assertion : assertions) roots.push_back(assertion->operands[0]);
  const std::vector<ValueId> needed = reachable(roots, constant_span);
  for (const ValueId id : needed) {
    if (const auto input = vertices_[id].input) read_inputs |= std::uint64_t{1} << *input;
  }
  choose_row(needed, spans);
  share_reductions(needed);
  find_fusible(needed, roots);
  choose_fillers();
  plan_passes(needed, roots);
  has_last_pass = !passes.back().within_row.empty() ||
                  !std::ranges::all_of(spans, [&](std::int64_t span) { return is_per_row(span); });
}

/// Copies and repeated operations get the source of the first, so that patterns can be matched.
void FormulaGraph::add_vertices() {
  vertices_.resize(traced.trace.types.size());
  for (ValueId id = 0; id < vertices_.size(); ++id) vertices_[id].source = id;
  for (std::size_t i = 0; i < traced.inputs.size(); ++i) {
    if (const auto& [id, span, is_index] = traced.inputs[i]; id)
      vertices_[*id] = {.source = *id, .span = span, .input = i};
  }
  using Key =
      std::tuple<Op, std::vector<ValueId>, std::int64_t, bool, bool, DType::Code, std::string>;
  std::map<Key, ValueId> known;
  for (const Node& node : traced.trace.body.nodes) {
    if (node.op == Op::assertion) assertions.push_back(&node);
    if (node.results.empty() || vertices_[node.results[0]].input) continue;
    const ValueId id = node.results[0];
    Vertex vertex{.node = &node, .source = id};
    std::set<ValueId> inside;
    add_uses(node, inside, vertex.uses);
    for (const ValueId use : vertex.uses) {
      vertex.operands.push_back(vertices_[use].source);
      vertex.span = std::min(vertex.span, (*this)[use].span);
    }
    if (node.op == Op::broadcast || node.op == Op::cast || node.op == Op::bitcast) {
      const Vertex& operand = (*this)[vertex.operands[0]];
      const bool undoes = node.op == Op::bitcast && is(operand, Op::bitcast);
      const ValueId original = undoes ? operand.operands[0] : operand.source;
      if (dtype(original) == dtype(id)) vertex.source = original;
    }
    if (const auto given = traced.replaced.find(id); given != traced.replaced.end())
      vertex.source = given->second;
    if (vertex.source == id && node.regions.empty()) {
      const Key key{node.op,   vertex.operands, attribute::encoded(node),
                    node.fast, node.exact,      dtype(id).code(),
                    node.text};
      vertex.source = known.try_emplace(key, id).first->second;
    }
    if (is_row_reduction(node.op)) classify(vertex);
    if (node.op == Op::row_position) vertex.span = 1;
    if (node.op == Op::row_length) vertex.span = row_span;
    for (const ValueId result : node.results) {
      vertices_[result] = vertex;
      if (result != id) vertices_[result].source = result;
    }
  }
}

void FormulaGraph::classify(Vertex& reduction) const {
  reduction.span = attribute::get<attribute::Span>(*reduction.node);
  switch (reduction.node->op) {
    case Op::row_max: reduction.kind = Kind::max; return;
    case Op::row_min: reduction.kind = Kind::min; return;
    case Op::row_argmax: reduction.kind = Kind::argmax; return;
    case Op::row_argmin: reduction.kind = Kind::argmin; return;
    case Op::row_variance: reduction.kind = Kind::moments; return;
    case Op::row_logsumexp: reduction.kind = Kind::exponential; return;
    default: reduction.kind = Kind::sum;
  }
  if (!is(reduction, Op::row_sum)) return;
  const auto operand = [&](const Vertex& vertex, std::size_t index) -> const Vertex& {
    return (*this)[vertex.operands[index]];
  };
  const Vertex& terms = operand(reduction, 0);
  if (is(terms, Op::exp) && is(operand(terms, 0), Op::subtract)) {
    const ValueId x = operand(terms, 0).operands[0];
    const Vertex& shift = operand(operand(terms, 0), 1);
    if (!is(shift, Op::row_max) || shift.operands[0] != x || shift.span != reduction.span) return;
    reduction.kind = Kind::exponential;
    reduction.operands = {x};
  } else if (traced.groups.empty() && is(terms, Op::where) && is(operand(terms, 0), Op::equal) &&
             is(operand(terms, 2), Op::constant) &&
             attribute::get<attribute::Bits>(*operand(terms, 2).node) == 0) {
    for (const std::size_t side : {0, 1}) {
      const Vertex& index = operand(operand(terms, 0), side);
      if (index.span < row_span || !is(operand(operand(terms, 0), 1 - side), Op::row_position))
        continue;
      reduction.kind = Kind::pick;
      reduction.operands = {terms.operands[1], index.source};
    }
  }
}

/// It does not go past a value of a longer span.
std::vector<ValueId> FormulaGraph::reachable(std::vector<ValueId> roots,
                                             std::int64_t longest_span) const {
  std::set<ValueId> found;
  while (!roots.empty()) {
    const Vertex& vertex = (*this)[roots.back()];
    roots.pop_back();
    if (vertex.span <= longest_span && found.insert(vertex.source).second)
      roots.insert(roots.end(), vertex.operands.begin(), vertex.operands.end());
  }
  return {found.begin(), found.end()};
}

std::vector<ValueId> FormulaGraph::within_row(std::vector<ValueId> roots) const {
  return reachable(std::move(roots), row - 1);
}

void FormulaGraph::choose_row(std::span<const ValueId> needed,
                              std::span<const std::int64_t> output_spans) {
  bool needs_rows = groups.empty() || std::ranges::count(output_spans, row_span) != 0;
  is_ordered = !groups.empty();
  for (const ValueId id : needed) {
    const Vertex& vertex = vertices_[id];
    if (vertex.node == nullptr || !is_row_operation(vertex.node->op)) continue;
    const bool finds_index = vertex.kind == Kind::argmax || vertex.kind == Kind::argmin;
    needs_rows =
        needs_rows || vertex.span == row_span ||
        (is(vertex, Op::row_position) && attribute::get<attribute::Span>(*vertex.node) == row_span);
    is_ordered =
        is_ordered || finds_index || vertex.kind == Kind::pick || is(vertex, Op::row_position);
    if (needs_elements == nullptr &&
        (finds_index || is(vertex, Op::row_max) || is(vertex, Op::row_min)))
      needs_elements = vertex.node;
  }
  if (needs_rows) return;
  row = groups.back();
  groups.pop_back();
}

Kind Vertex::wider_kind() const {
  return is(*this, Op::row_max)    ? Kind::exponential
         : is(*this, Op::row_mean) ? Kind::moments
                                   : *kind;
}

void FormulaGraph::share_reductions(std::span<const ValueId> needed) {
  using Key = std::tuple<Kind, std::vector<ValueId>, std::int64_t>;
  std::set<Key> present;
  for (const ValueId id : needed) {
    if (const Vertex& vertex = vertices_[id]; vertex.kind)
      present.emplace(*vertex.kind, vertex.operands, vertex.span);
  }
  std::map<Key, std::size_t> places;
  for (const ValueId id : needed) {
    Vertex& vertex = vertices_[id];
    if (!vertex.kind) continue;
    const Kind wider = vertex.wider_kind();
    if (present.contains({wider, vertex.operands, vertex.span})) vertex.kind = wider;
    vertex.reduction =
        places.try_emplace({*vertex.kind, vertex.operands, vertex.span}, reductions.size())
            .first->second;
    if (vertex.reduction == reductions.size())
      reductions.push_back({*vertex.kind, vertex.operands[0], vertex.span});
    Reduction& shared = reductions[vertex.reduction];
    shared.results.push_back(id);
    const bool sums_exponentials = vertex.kind == Kind::exponential && is(vertex, Op::row_sum);
    const Node& flagged = sums_exponentials ? *(*this)[vertex.uses[0]].node : *vertex.node;
    if (flagged.exact || (flagged.fast && !shared.fast)) shared.fast = flagged.fast;
  }
}

void FormulaGraph::find_fusible(std::span<const ValueId> needed, std::span<const ValueId> roots) {
  std::vector<bool> is_used(vertices_.size());
  for (const ValueId id : roots) is_used[vertices_[id].source] = true;
  for (const ValueId id : needed) {
    const Vertex& user = vertices_[id];
    const bool adds = is(user, Op::add) || is(user, Op::subtract);
    for (const ValueId operand : user.operands) {
      Vertex& used = vertices_[operand];
      used.is_fusible = !is_used[operand] &&
                        (adds ? used.span == user.span : user.kind == Kind::sum && used.span == 1);
      is_used[operand] = true;
    }
  }
}

/// A masked load gives its filler for nothing, where a choice would cost an instruction an element.
void FormulaGraph::choose_fillers() {
  const auto is_loaded = [&](const Vertex& vertex) {
    return vertex.input && !traced.inputs[*vertex.input].is_index;
  };
  std::set<std::size_t> filled;
  for (Reduction& reduction : reductions) {
    const Vertex* operand = &(*this)[reduction.operand];
    if (is(*operand, Op::cast) && dtype(operand->operands[0]).size() == 2 &&
        dtype(operand->operands[0]).is_float() && dtype(operand->source).is_float())
      operand = &(*this)[operand->operands[0]];
    if (!is_loaded(*operand) || operand->span != 1 || !is_per_row(reduction.span) ||
        reduction.kind == Kind::pick || !filled.insert(*operand->input).second)
      continue;
    reduction.is_filled = true;
    if (reduction.kind != Kind::sum && reduction.kind != Kind::moments)
      fillers[*operand->input] = limit_of(
          dtype(operand->source), reduction.kind == Kind::min || reduction.kind == Kind::argmin);
  }

  // Sums and products of zeros need no choice either.
  std::vector<bool> is_zero(vertices_.size());
  for (const Vertex& vertex : vertices_) {
    const bool keeps_zeros = is(vertex, Op::cast) || is(vertex, Op::multiply) ||
                             is(vertex, Op::add) || is(vertex, Op::subtract);
    if (is_loaded(vertex)) {
      is_zero[vertex.source] = vertex.span == 1 && fillers[*vertex.input].to_double() == 0;
    } else if (keeps_zeros && &vertex == &vertices_[vertex.source]) {
      is_zero[vertex.source] =
          std::ranges::all_of(vertex.operands, [&](ValueId id) { return is_zero[id]; });
    }
  }
  for (Reduction& reduction : reductions) {
    if (reduction.kind == Kind::sum || reduction.kind == Kind::moments)
      reduction.is_filled = is_zero[reduction.operand];
  }
}

void FormulaGraph::plan_passes(std::span<const ValueId> needed, const std::vector<ValueId>& roots) {
  passes.resize(1);
  std::vector<std::vector<ValueId>> pass_roots(1);
  for (const ValueId id : needed) {
    Vertex& vertex = vertices_[id];
    for (const ValueId operand : vertex.operands)
      vertex.level = std::max(vertex.level, vertices_[operand].level);
    if (!is_per_row(vertex.span)) continue;
    if (!vertex.kind || vertex.kind == Kind::pick) {
      passes[vertex.level].per_row.push_back(id);
      continue;
    }
    const auto pass = static_cast<std::size_t>(vertex.level++);
    passes.resize(std::max(passes.size(), pass + 2));
    pass_roots.resize(passes.size());
    if (reductions[vertex.reduction].results[0] != id) continue;
    passes[pass].reductions.push_back(vertex.reduction);
    pass_roots[pass].push_back(vertex.operands[0]);
  }
  pass_roots.back() = roots;
  for (std::size_t pass = 0; pass < passes.size(); ++pass)
    passes[pass].within_row = within_row(pass_roots[pass]);
  if (depth() != 0) delay_picks(pass_roots[0]);
  count_held(pass_roots);
}

/// A pick waits for its index and then for its element. After the first pass, both are in the
/// cache.
void FormulaGraph::delay_picks(const std::vector<ValueId>& first_roots) {
  const std::vector<ValueId> needed_first = reachable(first_roots, constant_span);
  std::vector<ValueId> delayed;
  const auto is_delayed = [&](ValueId id) { return std::ranges::count(delayed, id) != 0; };
  for (const ValueId id : passes[0].per_row) {
    if ((vertices_[id].kind == Kind::pick && std::ranges::count(needed_first, id) == 0) ||
        std::ranges::any_of(vertices_[id].operands, is_delayed))
      delayed.push_back(id);
  }
  std::erase_if(passes[0].per_row, is_delayed);
  passes[1].per_row.insert(passes[1].per_row.begin(), delayed.begin(), delayed.end());
}

/// A value and its casts count as one, as they are cheap to make from each other.
void FormulaGraph::count_held(const std::vector<std::vector<ValueId>>& roots) {
  std::map<ValueId, std::size_t> first_pass;
  std::vector<std::set<ValueId>> held(passes.size());
  const auto use = [&](ValueId id, std::size_t pass) {
    id = vertices_[id].source;
    if (vertices_[id].span != 1 || is(vertices_[id], Op::row_position)) return;
    const std::size_t first = first_pass.at(id);
    while (is(vertices_[id], Op::cast)) id = vertices_[id].operands[0];
    for (std::size_t between = first; between < pass; ++between) held[between].insert(id);
  };
  for (std::size_t pass = 0; pass < passes.size(); ++pass) {
    for (const ValueId id : passes[pass].within_row) {
      if (!first_pass.try_emplace(id, pass).second) continue;
      for (const ValueId operand : vertices_[id].operands) use(operand, pass);
    }
    for (const ValueId root : roots[pass]) use(root, pass);
  }
  for (const std::set<ValueId>& values : held)
    num_held = std::max(num_held, static_cast<int>(values.size()));
}

}  // namespace kiln
