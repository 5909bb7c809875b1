#include "dsl/formula/autodiff.h"

#include <kiln/language.h>
#include <kiln/maths.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "dsl/formula/derivatives.h"
#include "dsl/formula/rows.h"
#include "dsl/trace/attributes.h"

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
  Value gradient;
  /// It is counted once for each `span` elements.
  std::int64_t span;
  std::size_t branch = 0;
  /// A last factor, if it is defined. It waits for the bounded slopes that follow it.
  Value factor = {};
};

class Sweep {
 public:
  Sweep(std::size_t begin, std::span<const Value> inputs, Location at)
      : tracer_(Tracer::current(at)), at_(at) {
    for (const Value& input : inputs) {
      if (input.defined()) activate(Tracer::id_of(input));
    }
    for (std::size_t i = begin; i < nodes().size(); ++i) {
      const Node& node = nodes()[i];
      if (is_small_constant(node)) small_constants_.insert(node.results[0]);
      if (is_control_flow(node.op) || std::ranges::any_of(node.operands, is_active())) {
        for (const ValueId id : node.results) activate(id);
      }
      // A supplied backward may see through what has no gradient, such as a cast to an integer.
      const Tracer::Call* call = call_that_ends(i + 1);
      if (call == nullptr || std::ranges::none_of(call->inputs, [&](const Value& input) {
            return input.defined() && is_active()(Tracer::id_of(input));
          }))
        continue;
      for (const Value& output : call->outputs) activate(Tracer::id_of(output));
    }
  }

  /// Without rows, nothing is summed.
  std::int64_t span_of(const Value& value) const {
    return tracer_.has_rows ? std::min(tracer_.span(value), row_span) : 1;
  }

  void add(const Value& value, const Term& term) {
    if (value.defined() && active_.contains(Tracer::id_of(value)) &&
        !tracer_.is_absent(term.gradient))
      terms_[Tracer::id_of(value)].push_back(term);
  }

  void run(std::size_t begin, std::size_t end) {
    while (end > begin) {
      if (const Tracer::Call* call = call_that_ends(end)) {
        end = call->begin;
        pass_supplied(Tracer::Call(*call));
      } else {
        pass(Node(nodes()[--end]));
      }
    }
  }

  /// The gradient of a value, with 0 outside its branch.
  Value finish(const Value& value) {
    std::optional<Term> term = take(value);
    if (!term) return tracer_.make_absent({compute_dtype(value.dtype()), value.shape()}, at_);
    Value gradient = product(*term);
    for (std::size_t i = term->branch; i != 0; i = branches_[i].parent)
      gradient = choose(branches_[i], gradient, 0);
    return gradient;
  }

 private:
  std::vector<Node>& nodes() { return tracer_.scope().region.nodes; }

  const Tracer::Call* call_that_ends(std::size_t end) const {
    const std::vector<Tracer::Call>& calls = tracer_.scope().calls;
    const auto found = std::ranges::lower_bound(calls, end, {}, &Tracer::Call::end);
    return found != calls.end() && found->end == end ? &*found : nullptr;
  }

  void activate(ValueId id) {
    if (tracer_.value_of(id).dtype(at_).is_float()) active_.insert(id);
  }
  std::function<bool(ValueId)> is_active() const {
    return [this](ValueId id) { return active_.contains(id); };
  }

  bool is_small_constant(const Node& node) const {
    if (node.op == Op::broadcast) return small_constants_.contains(node.operands[0]);
    return node.op == Op::constant &&
           std::abs(Number::decode(attribute::get<attribute::Bits>(node),
                                   tracer_.value_of(node.results[0]).dtype(at_))
                        .to_double()) <= 1;
  }

  void pass(const Node& node) {
    std::vector<Value> operands;
    operands.reserve(node.operands.size());
    for (const ValueId id : node.operands) operands.push_back(tracer_.value_of(id));
    for (const ValueId id : node.results) {
      const Value result = tracer_.value_of(id);
      std::optional<Term> term = take(result);
      if (!term) continue;
      const std::size_t first = nodes().size();
      // Where the sweep forks, both ways share one product.
      if (is_row_reduction(node.op) || std::ranges::count_if(node.operands, is_active()) > 1)
        term = {product(*term), term->span, term->branch};
      if (is_row_reduction(node.op)) term->span = 1;

      std::optional<FastMath> as_the_node;
      if (node.fast || node.exact) as_the_node.emplace(node.fast, at_);
      for (std::size_t i = 0; i < operands.size(); ++i) {
        if (!active_.contains(node.operands[i]) && !is_control_flow(node.op)) continue;
        if (const std::optional<Derivative> by = derivative_of(node, operands, result, i))
          add(operands[i], apply(*term, *by));
      }
      for (Node& added : std::span(nodes()).subspan(first)) added.location = node.location;
    }
  }

  Term apply(Term term, const Derivative& by) {
    term.branch = branch({term.branch, by.condition, by.taken});
    if (by.divisor.defined()) term = {product(term) / by.divisor, term.span, term.branch};
    if (!by.factor.defined()) return term;
    const bool joins = term.factor.defined() &&
                       (by.is_bounded || small_constants_.contains(Tracer::id_of(by.factor)));
    return joins ? Term{term.gradient, term.span, term.branch, term.factor * by.factor}
                 : Term{product(term), term.span, term.branch, by.factor};
  }

  /// Branch by branch, as each output may have its gradient in another.
  void pass_supplied(const Tracer::Call& call) {
    std::map<std::size_t, std::vector<Value>> by_branch;
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      const std::optional<Term> term = take(call.outputs[i]);
      if (!term) continue;
      std::vector<Value>& gradients = by_branch[term->branch];
      while (gradients.size() < call.outputs.size())
        gradients.push_back(
            tracer_.make_absent(tracer_.type_of(call.outputs[gradients.size()], at_), at_));
      gradients[i] = Checker("backward", at_).copy(product(*term));
      tracer_.set_span(gradients[i], term->span);
    }
    for (const auto& [within, gradients] : by_branch) {
      const std::vector<Value> results = call.backward(gradients);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (call.inputs[i].defined())
          add(call.inputs[i],
              {results[i], std::min(span_of(results[i]), span_of(call.inputs[i])), within});
      }
    }
  }

  /// All of a value's gradient as one term, which has the value's span.
  std::optional<Term> take(const Value& value) {
    const auto found = terms_.extract(Tracer::id_of(value));
    if (!found) return std::nullopt;
    const std::int64_t span = span_of(value);
    std::map<std::int64_t, std::vector<Term>> by_span;
    for (const Term& term : found.mapped()) by_span[std::min(term.span, span)].push_back(term);
    std::vector<Term> parts;
    parts.reserve(by_span.size());
    for (const auto& [terms_span, terms] : by_span)
      parts.push_back(terms_span == span ? join(terms, span)
                                         : sum_over(join(terms, terms_span), span));
    return join(parts, span);
  }

  /// The conditions that vary within the sum are applied to its terms, and the rest stay open.
  Term sum_over(const Term& term, std::int64_t span) {
    Value terms = product(term);
    std::vector<Branch> open;
    for (std::size_t i = term.branch; i != 0; i = branches_[i].parent) {
      if (span_of(branches_[i].condition) < span) {
        terms = choose(branches_[i], terms, 0);
      } else {
        open.insert(open.begin(), branches_[i]);
      }
    }
    std::size_t within = 0;
    for (const Branch& side : open) within = branch({within, side.condition, side.taken});
    const Value total = reduce_span(Op::row_sum, {terms, at_}, span);
    return {term.span == 1 ? total : total / static_cast<double>(term.span), span, within};
  }

  /// Joins terms, from the innermost branch outward, until one is left.
  Term join(std::span<const Term> terms, std::int64_t span) {
    if (terms.size() == 1) return {terms[0].gradient, span, terms[0].branch, terms[0].factor};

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
             sum.live.defined() && part.live.defined() ? sum.live | part.live : Value()};
    };
    for (const Term& term : terms) include(term.branch, {product(term)});

    const auto liveness = [](const Sum& sum) {
      return sum.live.defined() ? Operand(sum.live) : true;
    };
    while (sums.size() > 1) {
      const auto inner = sums.extract(std::prev(sums.end()));
      const Branch side = branches_[inner.key()];
      const auto other = sums.extract(branch({side.parent, side.condition, !side.taken}));
      const Sum& this_side = inner.mapped();
      const bool everywhere = other && !this_side.live.defined() && !other.mapped().live.defined();
      include(side.parent,
              {choose(side, this_side.gradient, other ? Operand(other.mapped().gradient) : 0),
               everywhere
                   ? Value()
                   : choose(side, liveness(this_side), other ? liveness(other.mapped()) : false)});
    }
    const auto& [within, sum] = *sums.begin();
    return {sum.gradient, span, branch({within, sum.live})};
  }

  /// A branch's number, which is above its parent's.
  std::size_t branch(const Branch& side) {
    if (!side.condition.defined()) return side.parent;
    const auto [place, is_new] = numbers_.try_emplace(
        {side.parent, Tracer::id_of(side.condition), side.taken}, branches_.size());
    if (is_new) branches_.push_back(side);
    return place->second;
  }

  Value choose(const Branch& side, const Operand& inside, const Operand& outside) const {
    return side.taken ? where(side.condition, inside, outside, at_)
                      : where(side.condition, outside, inside, at_);
  }

  Value product(const Term& term) const {
    return term.factor.defined()
               ? detail::elementwise(Op::multiply, {term.gradient, term.factor}, at_)
               : term.gradient;
  }

  Tracer& tracer_;
  Location at_;
  /// The floats that depend on an input.
  std::unordered_set<ValueId> active_;
  /// The literals from -1 to 1.
  std::unordered_set<ValueId> small_constants_;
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
  for (std::size_t i = 0; i < outputs.size(); ++i)
    sweep.add(outputs[i], {output_gradients[i], sweep.span_of(outputs[i])});
  sweep.run(begin, end);
  std::vector<Value> gradients;
  gradients.reserve(inputs.size());
  for (const Value& input : inputs)
    gradients.push_back(input.defined() ? sweep.finish(input) : Value());
  return gradients;
}

}  // namespace kiln
