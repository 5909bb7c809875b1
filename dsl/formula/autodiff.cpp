#include "dsl/formula/autodiff.h"

#include <kiln/language.h>

#include <algorithm>
#include <map>

#include "dsl/formula/derivatives.h"
#include "dsl/trace/checker.h"

namespace kiln {
namespace {

/// One side of a condition, inside another branch. Branch 0 is everywhere.
struct Branch {
  std::size_t parent = 0;
  Value condition = {};
  bool taken = true;
};

/// A part of a value's gradient, which means nothing outside its branch.
struct Term {
  /// The gradient is their product. They are in the order in which the sweep met them.
  std::vector<Value> factors;
  std::size_t branch = 0;
};

bool defined(const Value& value) { return Tracer::is_defined(value); }

class Sweep {
 public:
  Sweep(std::size_t begin, std::span<const Value> inputs, Location at)
      : tracer_(Tracer::current(at)), at_(at) {
    for (const Value& input : inputs) activate(Tracer::id_of(input));
    // A supplied backward may see through what has no gradient, such as a cast to an integer.
    for (const Tracer::Call& call : tracer_.scope().calls) {
      if (!call.backward || call.begin < begin) continue;
      for (const Value& output : call.outputs) activate(Tracer::id_of(output));
    }
    for (const Node& node : std::span(nodes()).subspan(begin)) {
      if (!depends_on_inputs(node)) continue;
      for (const ValueId id : node.results) activate(id);
    }
  }

  void add(const Value& value, const Term& term) {
    if (active_.contains(Tracer::id_of(value))) terms_[Tracer::id_of(value)].push_back(term);
  }

  void run(std::size_t begin, std::size_t end) {
    while (end > begin) {
      std::vector<Tracer::Call>& calls = tracer_.scope().calls;
      const auto found = std::ranges::find(calls, end, &Tracer::Call::end);
      if (found == calls.end()) {
        pass(Node(nodes()[--end]));
        continue;
      }
      const Tracer::Call call(found->backward ? *found : std::move(*found));
      // The derived gradient uses the call's inner values, so to a later sweep it is no unit.
      if (!call.backward) calls.erase(found);
      call.backward ? pass_supplied(call) : pass_derived(call);
      end = call.begin;
    }
  }

  /// The gradient of a value, with 0 wherever it has none.
  Value finish(const Value& value) {
    std::optional<Term> term = take(value);
    if (!term) return zeros(value.shape(), compute_dtype(value.dtype()), at_);
    Value gradient = product(*term, value);
    for (std::size_t i = term->branch; i != 0; i = branches_[i].parent)
      gradient = choose(branches_[i], gradient, 0);
    return gradient;
  }

 private:
  std::vector<Node>& nodes() { return tracer_.scope().region.nodes; }

  void activate(ValueId id) {
    if (tracer_.value_of(id).dtype(at_).is_float()) active_.insert(id);
  }

  bool depends_on_inputs(const Node& node) const {
    const auto is_active = [&](ValueId id) { return active_.contains(id); };
    return is_control_flow(node.op) || std::ranges::any_of(node.operands, is_active);
  }

  void pass(const Node& node) {
    std::vector<Value> operands;
    operands.reserve(node.operands.size());
    for (const ValueId id : node.operands) operands.push_back(tracer_.value_of(id));
    for (const ValueId id : node.results) {
      const Value result = tracer_.value_of(id);
      std::optional<Term> term = take(result);
      // Where the sweep forks, both ways share one product.
      const auto is_active = [&](ValueId operand) { return active_.contains(operand); };
      if (term && term->factors.size() > 1 &&
          (term->factors.size() > max_factors ||
           std::ranges::count_if(node.operands, is_active) > 1))
        term->factors = {product(*term, result)};
      for (std::size_t i = 0; term && i < operands.size(); ++i) {
        if (!active_.contains(node.operands[i]) && !is_control_flow(node.op)) continue;
        const std::size_t first = nodes().size();
        if (const std::optional<Derivative> by = derivative_of(node, operands, result, i)) {
          Term passed{term->factors, branch({term->branch, by->condition, by->taken})};
          if (defined(by->factor)) passed.factors.push_back(by->factor);
          add(operands[i], passed);
        }
        for (Node& added : std::span(nodes()).subspan(first)) added.location = node.location;
      }
    }
  }

  void pass_derived(const Tracer::Call& call) {
    if (call.outputs.size() != 1) return run(call.begin, call.end);
    const std::optional<Term> outer = take(call.outputs[0]);
    if (!outer) return;
    add(call.outputs[0], {{}, outer->branch});
    run(call.begin, call.end);
    for (const Value& input : call.inputs) {
      std::optional<Term> inner = take(input);
      if (!inner) continue;
      inner->factors.insert(inner->factors.begin(), outer->factors.begin(), outer->factors.end());
      add(input, *inner);
    }
  }

  /// Output by output, as each may have its gradient in another branch.
  void pass_supplied(const Tracer::Call& call) {
    std::map<std::size_t, std::vector<Value>> by_branch;
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      const std::optional<Term> term = take(call.outputs[i]);
      if (!term) continue;
      std::vector<Value>& gradients = by_branch[term->branch];
      while (gradients.size() < call.outputs.size())
        gradients.push_back(zeros_like(call.outputs[gradients.size()], at_));
      gradients[i] = product(*term, call.outputs[i]);
    }
    for (const auto& [within, gradients] : by_branch) {
      const std::vector<Value> results = call.backward(gradients);
      for (std::size_t i = 0; i < results.size(); ++i) add(call.inputs[i], {{results[i]}, within});
    }
  }

  /// Joins a value's terms, from the innermost branch outward, until one is left.
  std::optional<Term> take(const Value& value) {
    const auto found = terms_.extract(Tracer::id_of(value));
    if (!found) return std::nullopt;
    if (found.mapped().size() == 1) return found.mapped()[0];

    /// The sum of the terms in a branch. It is 0 outside `live`, if that is defined.
    struct Sum {
      Value gradient;
      Value live = {};
    };
    std::map<std::size_t, Sum> sums;
    const auto include = [&](std::size_t within, const Sum& part) {
      const auto [place, is_new] = sums.try_emplace(within, part);
      if (is_new) return;
      Sum& sum = place->second;
      sum = {sum.gradient + part.gradient,
             defined(sum.live) && defined(part.live) ? sum.live | part.live : Value()};
    };
    for (const Term& term : found.mapped()) include(term.branch, {product(term, value)});

    const auto liveness = [](const Sum& sum) {
      return defined(sum.live) ? Operand(sum.live) : true;
    };
    while (sums.size() > 1) {
      const auto inner = sums.extract(std::prev(sums.end()));
      const Branch side = branches_[inner.key()];
      const auto other = sums.extract(branch({side.parent, side.condition, !side.taken}));
      const Sum& own = inner.mapped();
      const bool everywhere = other && !defined(own.live) && !defined(other.mapped().live);
      include(side.parent,
              {choose(side, own.gradient, other ? Operand(other.mapped().gradient) : 0),
               everywhere ? Value()
                          : choose(side, liveness(own), other ? liveness(other.mapped()) : false)});
    }
    const auto& [within, sum] = *sums.begin();
    return Term{{sum.gradient}, branch({within, sum.live})};
  }

  /// A branch's number, which is above its parent's.
  std::size_t branch(const Branch& side) {
    if (!defined(side.condition)) return side.parent;
    const auto [place, is_new] = numbers_.try_emplace(
        {side.parent, Tracer::id_of(side.condition), side.taken}, branches_.size());
    if (is_new) branches_.push_back(side);
    return place->second;
  }

  Value choose(const Branch& side, const Operand& inside, const Operand& outside) const {
    return side.taken ? where(side.condition, inside, outside, at_)
                      : where(side.condition, outside, inside, at_);
  }

  Value product(const Term& term, const Value& like) const {
    if (term.factors.empty()) return full(like.shape(), 1, like.dtype() == f64 ? f64 : f32, at_);
    Value result = term.factors.back();
    for (std::size_t i = term.factors.size() - 1; i-- > 0;)
      result = detail::elementwise(Op::multiply, {result, term.factors[i]}, at_);
    return result;
  }

  /// Keeps the copying of a long chain's factors linear.
  static constexpr std::size_t max_factors = 16;

  Tracer& tracer_;
  Location at_;
  /// The floats that depend on an input.
  std::unordered_set<ValueId> active_;
  std::unordered_map<ValueId, std::vector<Term>> terms_;
  std::vector<Branch> branches_{1};
  std::map<std::tuple<std::size_t, ValueId, bool>, std::size_t> numbers_;
};

}  // namespace

std::vector<Value> trace_gradients(std::size_t begin, std::span<const Value> inputs,
                                   std::span<const Value> outputs,
                                   std::span<const Value> output_gradients, Location at) {
  const std::size_t end = Tracer::current(at).scope().region.nodes.size();
  Sweep sweep(begin, inputs, at);
  for (std::size_t i = 0; i < outputs.size(); ++i) sweep.add(outputs[i], {{output_gradients[i]}});
  sweep.run(begin, end);
  std::vector<Value> gradients;
  gradients.reserve(inputs.size());
  for (const Value& input : inputs) gradients.push_back(sweep.finish(input));
  return gradients;
}

}  // namespace kiln
