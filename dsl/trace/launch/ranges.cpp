#include "dsl/trace/launch/ranges.h"
#include "dsl/trace/attributes.h"

#include <algorithm>
#include <bit>
#include <climits>

namespace kiln {
namespace {

using Vertex = ValueGraph::Vertex;
using Kind = Ranges::Step::Kind;

/// A larger constant factor is a hash's, whose product is not meant to be small.
constexpr std::int64_t max_factor = 1 << 20;
/// A smaller tile of products costs a thread one or two multiplications.
constexpr std::int64_t least_costly_tile = 16;

class RangeAnalysis {
 public:
  explicit RangeAnalysis(const ValueGraph& graph) : graph_(graph), facts_(graph.size()) {
    for (const Node* node : graph.nodes()) {
      if (node->op == Op::divide || node->op == Op::remainder)
        facts_[graph[node->operands[1]].id].is_divisor = true;
    }
    for (ValueId id = 0; id < graph.size(); ++id) {
      if (graph[id].id == id) bound(graph[id]);
    }
    for (const Node* node : graph.nodes()) {
      if (node->results.size() == 1 && graph[node->results[0]].node == node)
        want_operands(graph[node->results[0]]);
    }
  }

  void collect(Ranges& ranges) {
    if (!gains_) return;
    for (std::size_t id = facts_.size(); id-- > 0;) {
      for (const ValueId source : facts_[id].sources)
        facts_[source].is_wanted |= facts_[id].is_wanted;
    }
    std::vector<std::uint16_t> numbers(facts_.size());
    for (ValueId id = 0; id < facts_.size(); ++id) {
      const Facts& facts = facts_[id];
      if (!facts.is_wanted) continue;
      if (ranges.steps.size() == Ranges::max_steps) return ranges.identities.clear();
      numbers[id] = static_cast<std::uint16_t>(ranges.steps.size());
      Ranges::Step& step = ranges.steps.emplace_back(*facts.step);
      if (facts.sources.empty()) continue;
      step.left = numbers[facts.sources.front()];
      step.right = numbers[facts.sources.back()];
      if (facts.equal_operand >= 0) ranges.identities.emplace_back(id, facts.equal_operand);
    }
  }

 private:
  struct Facts {
    /// Present if a launch can bound the value.
    std::optional<Ranges::Step> step;
    std::vector<ValueId> sources;
    int equal_operand = -1;
    /// These two hold if all steps do.
    bool is_natural = false;
    bool is_zero = false;
    bool is_divisor = false;
    bool depends_on_sizes = false;
    bool is_wanted = false;
  };

  const Facts& of(const Vertex& vertex) const { return facts_[vertex.id]; }
  const Facts& of(const Vertex& user, std::size_t index) const {
    return of(graph_.operand(user, index));
  }
  bool is_index(const Vertex& vertex) const {
    const ValueType& type = graph_.type(vertex);
    return !type.pointer && (type.dtype == i64 || type.dtype == i32);
  }

  void bound(const Vertex& vertex) {
    if (vertex.node != nullptr) facts_[vertex.id].is_zero = is_zero(vertex);
    if (!is_index(vertex)) return;
    if (const std::optional<std::int64_t> constant = vertex.constant)
      return bound_fixed(vertex, *constant, *constant);
    if (vertex.is_size) return bound_size(vertex);
    if (vertex.node == nullptr) return;
    if (vertex.is(Op::program_id)) {
      set(vertex, {.id = vertex.id,
                   .kind = Kind::program_id,
                   .is_natural = true,
                   .low = attribute::get<attribute::Axis>(*vertex.node)});
    } else if (vertex.is(Op::arange)) {
      const std::int64_t start = attribute::get<attribute::Start>(*vertex.node);
      bound_fixed(vertex, start, start + graph_.type(vertex).shape.numel() - 1);
    } else if (vertex.is(Op::cast) && graph_.type(graph_.operand(vertex, 0)).dtype == boolean) {
      bound_fixed(vertex, 0, 1);
    } else if (const Vertex* test = test_of_loop(vertex)) {
      bound_between(vertex, graph_.operand(*test, 0), graph_.operand(*test, 1));
    } else {
      bound_operation(vertex);
    }
  }

  void set(const Vertex& vertex, const Ranges::Step& step) {
    facts_[vertex.id].step = step;
    facts_[vertex.id].is_natural = step.is_natural;
  }

  void bound_fixed(const Vertex& vertex, std::int64_t low, std::int64_t high) {
    if (low < INT_MIN || high > INT_MAX) return;
    set(vertex,
        {.id = vertex.id, .kind = Kind::fixed, .is_natural = low >= 0, .low = low, .high = high});
  }

  /// A size is taken not to be negative, unless the kernel's own arithmetic suggests it.
  void bound_size(const Vertex& vertex) {
    bool is_natural = !vertex.is(Op::subtract) && !vertex.is(Op::negate);
    for (std::size_t i = 0; vertex.node != nullptr && i < vertex.node->operands.size(); ++i)
      is_natural = is_natural && (!is_index(graph_.operand(vertex, i)) || of(vertex, i).is_natural);
    set(vertex, {vertex.id, Kind::uniform, is_natural || of(vertex).is_divisor});
    facts_[vertex.id].depends_on_sizes = true;
  }

  /// For the index of a `range`, its test `low < high`; see `count_iterations` in loop.cpp.
  const Vertex* test_of_loop(const Vertex& index) const {
    if (!index.is(Op::add) || !graph_.operand(index, 1).is(Op::multiply)) return nullptr;
    const Node* loop = graph_.operand(graph_.operand(index, 1), 0).loop;
    if (loop == nullptr) return nullptr;
    const Vertex* test = &graph_[loop->operands[0]];
    for (const Op op : {Op::cast, Op::where, Op::bit_and}) {
      if (!test->is(op)) return nullptr;
      test = &graph_.operand(*test, 0);
    }
    return test->is(Op::less) ? test : nullptr;
  }

  void bound_between(const Vertex& vertex, const Vertex& a, const Vertex& b) {
    combine(vertex, Kind::between, a, b, of(a).is_natural && of(b).is_natural);
  }

  void combine(const Vertex& vertex, Kind kind, const Vertex& a, const Vertex& b, bool is_natural) {
    if (!of(a).step || !of(b).step) return;
    set(vertex, {vertex.id, kind, is_natural, vertex.node->op});
    facts_[vertex.id].sources = {a.id, b.id};
    facts_[vertex.id].depends_on_sizes = of(a).depends_on_sizes || of(b).depends_on_sizes;
  }

  void bound_as_operand(const Vertex& vertex, int index) {
    bound_between(vertex, graph_.operand(vertex, index), graph_.operand(vertex, index));
    facts_[vertex.id].equal_operand = index;
  }

  void bound_operation(const Vertex& vertex) {
    if (vertex.node->operands.empty()) return;
    const Vertex& a = graph_.operand(vertex, 0);
    const Vertex& b = graph_.operand(vertex, vertex.node->operands.size() - 1);
    const bool both_natural = of(a).is_natural && of(b).is_natural;
    const auto apply = [&](bool is_natural) { combine(vertex, Kind::operation, a, b, is_natural); };
    const auto is_small = [&](const Vertex& factor) {
      return factor.constant.value_or(0) / max_factor == 0;
    };
    const std::int64_t count = b.constant.value_or(-1);
    switch (vertex.node->op) {
      case Op::cast:
      case Op::multiple_of: return bound_between(vertex, a, a);
      case Op::where:
        return of(a).is_zero ? bound_as_operand(vertex, 2)
                             : bound_between(vertex, graph_.operand(vertex, 1), b);
      case Op::subtract: return of(b).is_zero ? bound_as_operand(vertex, 0) : apply(false);
      case Op::negate: return apply(false);
      case Op::add:
      case Op::minimum:
      case Op::divide: return apply(both_natural);
      case Op::remainder: return apply(of(a).is_natural);
      case Op::maximum: return apply(of(a).is_natural || of(b).is_natural);
      case Op::multiply: return is_small(a) && is_small(b) ? apply(both_natural) : void();
      case Op::shift_left:
      case Op::shift_right: return count >= 0 && count < 31 ? apply(both_natural) : void();
      case Op::bit_and:
      case Op::bit_or:
      case Op::bit_xor: return both_natural ? apply(true) : void();
      default: return;
    }
  }

  /// Follows `x < 0` for an x that is not negative.
  bool is_zero(const Vertex& vertex) const {
    switch (vertex.node->op) {
      case Op::less:
        return (!vertex.is_uniform || of(vertex, 0).is_divisor) && of(vertex, 0).is_natural &&
               graph_.operand(vertex, 1).constant == 0;
      case Op::bit_and: return of(vertex, 0).is_zero || of(vertex, 1).is_zero;
      case Op::bit_xor: return of(vertex, 0).is_zero && of(vertex, 1).is_zero;
      case Op::cast: return of(vertex, 0).is_zero;
      default: return false;
    }
  }

  void want(const Vertex& vertex) { facts_[vertex.id].is_wanted |= of(vertex).step.has_value(); }

  /// Only what reaches an address, a mask or a division is checked. So a seed may be any number.
  void want_operands(const Vertex& user) {
    if (user.is(Op::less) && of(user).is_zero) want(graph_.operand(user, 0));
    if (user.is_uniform || user.node->operands.empty()) return;
    const Vertex& a = graph_.operand(user, 0);
    const Vertex& b = graph_.operand(user, user.node->operands.size() - 1);
    const ValueType& type = graph_.type(user);
    const bool is_large = type.shape.numel() >= least_costly_tile;
    const bool is_bounded = of(user).step.has_value();
    if (user.is(Op::add_pointer) && type.shape.rank() != 0) {
      want(b);
    } else if (info(user.node->op).rule == TypeRule::comparison && of(a).step && of(b).step) {
      want(a);
      want(b);
    } else if (user.is(Op::cast) && type.dtype.is_float() && of(a).step) {
      want(a);
      gains_ = gains_ || (is_large && !a.is_uniform && !a.is(Op::arange));
    } else if (user.divides() && of(b).step) {
      want(is_bounded ? user : b);
      const auto divisor = static_cast<std::uint64_t>(b.constant.value_or(0));
      gains_ = gains_ || (is_bounded ? of(a).depends_on_sizes || !std::has_single_bit(divisor)
                                     : divisor == 0);
    } else if (user.is(Op::multiply) && is_bounded) {
      gains_ = gains_ || (is_large && !a.constant && !b.constant);
    } else if (!is_bounded && (user.is(Op::add) || user.is(Op::multiply)) && is_index(user)) {
      for (const Vertex* part : {&a, &b}) {
        if (!part->is_uniform || user.is(Op::multiply)) want(*part);
      }
    }
  }

  const ValueGraph& graph_;
  std::vector<Facts> facts_;
  bool gains_ = false;
};

}  // namespace

Ranges::Ranges(const ValueGraph& graph) {
  if (!graph.has_descriptor()) RangeAnalysis(graph).collect(*this);
}

}  // namespace kiln
