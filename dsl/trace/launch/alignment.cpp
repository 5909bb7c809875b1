#include "dsl/trace/launch/alignment.h"
#include "dsl/trace/attributes.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace kiln {
namespace {

using Vertex = ValueGraph::Vertex;
using Multiples = std::vector<AlignmentNeeds::Multiple>;

constexpr std::int64_t vector_bytes = 16;
constexpr std::size_t max_factors = 8;

/// What is left to find of the power of two `multiple` in a product that has the factor `known`.
std::int64_t without(std::int64_t multiple, std::int64_t known) {
  return multiple / std::gcd(multiple, known % multiple);
}

class AlignmentAnalysis {
 public:
  AlignmentAnalysis(const ValueGraph& graph, AlignmentNeeds& needs)
      : graph_(graph),
        needs_(needs),
        counts_(graph.size()),
        innermost_(graph.size()),
        is_extent_(graph.size()) {
    for (ValueId id = 0; id < graph.size(); ++id) {
      if (graph[id].id != id) continue;
      counts_[id] = counts(graph[id]);
      innermost_[id] = innermost_factors(graph[id]);
    }
    std::vector<ValueId> accesses;
    for (const Node* node : graph.nodes()) {
      const bool is_access =
          node->op == Op::load || node->op == Op::store || node->op == Op::atomic;
      if (is_access && graph.trace().types[node->operands[0]].shape.numel() > 1) {
        accesses.push_back(node->operands[0]);
        vector_ =
            std::max(vector_, vector_bytes / graph.trace().types[accesses.back()].dtype.size());
      }
      if (info(node->op).rule == TypeRule::comparison || node->op == Op::divide ||
          node->op == Op::remainder) {
        for (const ValueId operand : node->operands) is_extent_[graph[operand].id] = true;
      }
    }
    // Those that count up come first, as a stride that one of them needs is not an innermost one.
    for (const bool first : {true, false}) {
      for (const ValueId pointers : accesses) {
        if (counts_[graph[pointers].id] == first) visit_access(graph[pointers]);
      }
    }
    if (accesses.empty() || graph.has_descriptor()) return;
    for (ValueId id = 0; id < graph.size(); ++id) {
      if (graph[id].id == id && graph[id].divides()) visit_division(graph[id]);
    }
    // A kernel has one variant for all of its sizes, unless it has a regular one anyway.
    if (needs.regular.empty() && needs.unit_strides.empty()) return;
    for (ValueId id = 0; id < graph.size(); ++id) {
      if (graph[id].id == id && graph[id].is(Op::less)) visit_bound(graph[id]);
    }
  }

 private:
  /// The operands that the vertex is a sum of, or a choice between.
  std::vector<ValueId> terms_of(const Vertex& vertex) const {
    const bool is_sum = vertex.is(Op::add) || vertex.is(Op::subtract) || vertex.is(Op::negate);
    if (vertex.node == nullptr || (vertex.is_uniform && !is_sum)) return vertex.carried;
    const std::vector<ValueId>& operands = vertex.node->operands;
    switch (vertex.node->op) {
      case Op::add:
      case Op::subtract:
      case Op::negate:
      case Op::minimum:
      case Op::maximum:
      case Op::add_pointer: return operands;
      case Op::where: return {operands[1], operands[2]};
      case Op::cast:
      case Op::pointer_cast:
      case Op::exchange:
      case Op::gather:
      case Op::list_item:
      case Op::multiple_of:
      case Op::remainder:
      case Op::block: return {operands[0]};
      default: return {};
    }
  }

  /// Whether neighbours may differ by 1.
  bool counts(const Vertex& vertex) const {
    const auto any = [&](const std::vector<ValueId>& ids) {
      return std::ranges::any_of(ids, [&](ValueId id) { return counts_[graph_[id].id]; });
    };
    if (vertex.is(Op::multiply)) {
      const auto is_one = [&](ValueId id) { return graph_[id].constant == 1; };
      return std::ranges::any_of(vertex.node->operands, is_one) && any(vertex.node->operands);
    }
    return vertex.is(Op::arange) || any(terms_of(vertex));
  }

  bool spans_last_dimension(const Vertex& vertex) const {
    const Shape& shape = graph_.type(vertex).shape;
    return shape.rank() != 0 && shape[shape.rank() - 1] > 1;
  }

  void visit_access(const Vertex& pointers) {
    if (counts_[pointers.id]) return need(pointers, vector_, needs_.strides);
    const std::optional<ValueId> stride = innermost_stride(pointers);
    if (stride && std::ranges::count(needs_.unit_strides, *stride) == 0)
      needs_.unit_strides.push_back(*stride);
    need(pointers, stride ? vector_ : 1, needs_.regular);
  }

  /// The arguments that scale the last dimension in a sum; but no more than two.
  std::set<ValueId> innermost_factors(const Vertex& sum) const {
    std::set<ValueId> found;
    for (std::size_t i = 0; sum.is(Op::multiply) && spans_last_dimension(sum) && i < 2; ++i) {
      const Vertex& factor = graph_.operand(sum, i);
      if (factor.argument >= 0 && counts_[graph_.operand(sum, 1 - i).id]) found.insert(factor.id);
    }
    for (const ValueId term : terms_of(sum)) {
      for (const ValueId factor : innermost_[graph_[term].id]) {
        if (found.size() < 2) found.insert(factor);
      }
    }
    return found;
  }

  /// The `Index` that scales the last dimension, if there is just one and it is only a stride.
  std::optional<ValueId> innermost_stride(const Vertex& pointers) const {
    const std::set<ValueId>& found = innermost_[pointers.id];
    if (graph_.has_descriptor() || found.size() != 1 || is_extent_[*found.begin()] ||
        find(needs_.strides, *found.begin()) != nullptr)
      return std::nullopt;
    return *found.begin();
  }

  /// A quotient is the same throughout a vector if the divisor is a whole number of vectors.
  void visit_division(const Vertex& division) {
    const Vertex& dividend = graph_.operand(division, 0);
    const Vertex& divisor = graph_.operand(division, 1);
    if (!counts_[dividend.id] || !spans_last_dimension(division) || !divisor.is_size) return;
    if (divisor.constant.value_or(0) % 2 != 0) return;
    add(needs_.regular, divisor, {divisor.id}, vector_);
    need(dividend, vector_, needs_.regular);
  }

  /// Below a whole number of vectors, no vector is partly live.
  void visit_bound(const Vertex& comparison) {
    const Vertex& bound = graph_.operand(comparison, 1);
    const bool is_plain = bound.argument >= 0 || bound.is(Op::multiply);
    if (counts_[graph_.operand(comparison, 0).id] && spans_last_dimension(comparison) &&
        bound.is_size && is_plain)
      add(needs_.regular, bound, {bound.id}, vector_);
  }

  void need(const Vertex& sum, std::int64_t multiple, Multiples& products) {
    for (std::vector pending{std::pair(sum.id, multiple)}; !pending.empty();) {
      const Vertex& term = graph_[pending.back().first];
      std::int64_t wanted = pending.back().second;
      pending.pop_back();
      if (!visited_.emplace(term.id, wanted).second) continue;
      if (term.is(Op::multiple_of))
        wanted = without(wanted, attribute::get<attribute::Divisor>(*term.node));
      if (term.is(Op::pointer_cast) && wanted != 1) wanted = vector_bytes;
      if (term.argument >= 0 && graph_.type(term).pointer) {
        if (std::ranges::count(needs_.pointers, term.id) == 0) needs_.pointers.push_back(term.id);
      } else if (term.is(Op::multiply) || term.is(Op::shift_left)) {
        if (const auto rest = need_product(term, wanted, products)) pending.push_back(*rest);
      } else if (term.is_size && terms_of(term).empty() && !graph_.has_descriptor()) {
        add(needs_.regular, term, {term.id}, wanted);
      }
      for (const ValueId id : terms_of(term)) pending.emplace_back(id, wanted);
    }
  }

  /// Gives what is left to do if the product has no size among its factors, as `2 * (a + b)`.
  std::optional<std::pair<ValueId, std::int64_t>> need_product(const Vertex& product,
                                                               std::int64_t multiple,
                                                               Multiples& products) {
    std::vector<ValueId> sizes;
    std::vector<ValueId> others;
    std::size_t steps = 0;
    for (std::vector pending{product.id}; !pending.empty();) {
      const Vertex& factor = graph_[pending.back()];
      pending.pop_back();
      const bool is_shift = factor.is(Op::shift_left);
      if (const std::optional<std::int64_t> constant = factor.constant) {
        multiple = without(multiple, *constant);
      } else if ((factor.is(Op::multiply) || is_shift) && ++steps < max_factors) {
        const std::int64_t count = graph_.operand(factor, 1).constant.value_or(0);
        if (is_shift) multiple = without(multiple, 1 << std::clamp<std::int64_t>(count, 0, 4));
        pending.insert(pending.end(), factor.node->operands.begin(),
                       factor.node->operands.end() - (is_shift ? 1 : 0));
      } else {
        if (factor.is(Op::multiple_of))
          multiple = without(multiple, attribute::get<attribute::Divisor>(*factor.node));
        (factor.is_size ? sizes : others).push_back(factor.id);
      }
    }
    if (sizes.empty() && others.size() == 1) return std::pair(others[0], multiple);
    if (!sizes.empty())
      add(products, sizes.size() == 1 ? graph_[sizes[0]] : product, sizes, multiple);
    return std::nullopt;
  }

  static AlignmentNeeds::Multiple* find(Multiples& multiples, ValueId id) {
    const auto found = std::ranges::find(multiples, id, &AlignmentNeeds::Multiple::id);
    return found == multiples.end() ? nullptr : &*found;
  }

  void add(Multiples& multiples, const Vertex& vertex, const std::vector<ValueId>& factors,
           std::int64_t multiple) {
    if (multiple == 1 || vertex.constant || !graph_.type(vertex).dtype.is_integer() ||
        std::ranges::find_first_of(factors, needs_.unit_strides) != factors.end())
      return;
    const AlignmentNeeds::Multiple* stride = find(needs_.strides, vertex.id);
    if (stride != nullptr && stride->multiple >= multiple) return;
    AlignmentNeeds::Multiple* known = find(multiples, vertex.id);
    if (known == nullptr) return multiples.push_back({vertex.id, factors, multiple});
    known->multiple = std::max(known->multiple, multiple);
  }

  const ValueGraph& graph_;
  AlignmentNeeds& needs_;
  std::vector<bool> counts_;
  std::vector<std::set<ValueId>> innermost_;
  /// Whether a vertex is compared or divided by.
  std::vector<bool> is_extent_;
  std::set<std::pair<ValueId, std::int64_t>> visited_;
  /// The most elements in one vector of any access.
  std::int64_t vector_ = 1;
};

}  // namespace

AlignmentNeeds::AlignmentNeeds(const ValueGraph& graph) {
  [[maybe_unused]] const AlignmentAnalysis analysis(graph, *this);
}

}  // namespace kiln
