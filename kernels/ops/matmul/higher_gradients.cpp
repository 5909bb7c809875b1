// The backwards of a product beyond the first.
//
// A backward is the gradient of one number: the sum of the outputs of the order before, each times
// its gradient. Here that number is a sum of terms, each of which is the same number for some
// backward of the epilogue, taken at products such as `a · b` and `v · b + a · w`. The next order
// takes its directional derivative, so the product rule gives the terms, and the epilogue's own
// backwards do the rest.
//
// Tensors are numbered from the end of their list, as each order adds its gradients in front.
#include "kernels/ops/matmul/higher_gradients.h"

#include "kernels/formula/call.h"

namespace kiln::ops {
namespace {

/// A tensor of the epilogue's: one of the call's, a sum of their products, or absent.
struct Slot {
  std::optional<std::size_t> tensor = std::nullopt;
  std::vector<std::pair<std::size_t, std::size_t>> products = {};

  bool is_present() const { return tensor || !products.empty(); }
};

struct Term {
  int order;
  std::vector<Slot> slots;
};

class Gradients {
 public:
  Gradients(const Product& product, const Formula& epilogue, std::span<const Argument> further,
            std::span<const Tensor* const> given, std::size_t num_forward_tensors,
            const OperatorCall& call)
      : product_(product), epilogue_(epilogue), further_(further), call_(call) {
    const bool is_wide = std::ranges::any_of(
        given, [](const Tensor* tensor) { return tensor != nullptr && tensor->dtype() == f64; });
    for (std::size_t i = 0; i < given.size(); ++i) {
      const Tensor* tensor = given[given.size() - 1 - i];
      const bool converts =
          tensor != nullptr &&
          (tensor->dtype().is_float() || (i < num_forward_tensors && i + 2 >= num_forward_tensors));
      tensors_.push_back(
          tensor == nullptr
              ? std::nullopt
              : std::optional(
                    converts ? Tensor::empty(tensor->shape(), is_wide ? f64 : f32, tensor->device())
                                   .assign(*tensor)
                             : *tensor));
      varies_.push_back(tensor != nullptr && tensor->dtype().is_float());
    }

    Term first{1, {}};
    for (std::size_t i = num_inputs(0); --i > 0;)
      first.slots.push_back(slot_of(num_forward_tensors - 2 - i));
    first.slots.push_back({.products = {{num_forward_tensors - 1, num_forward_tensors - 2}}});
    std::size_t count = num_forward_tensors + epilogue.definition().num_outputs;
    for (std::size_t i = num_forward_tensors; i < count; ++i) first.slots.push_back(slot_of(i));
    terms_ = {first};
    std::size_t num_variables = num_forward_tensors;
    for (int order = 1; order < call.order; ++order) {
      differentiate(num_variables, count);
      count += std::exchange(num_variables, count);
    }
    results_.resize(num_variables);
  }

  std::vector<std::optional<Tensor>> run() && {
    for (const auto& [order, slots] : terms_) {
      std::vector<std::optional<Tensor>> values;
      values.reserve(slots.size());
      for (const Slot& slot : slots) values.push_back(value_of(slot));
      // A term is linear in its newest slots, whose gradients are the outputs of the order before.
      const std::size_t older = num_inputs(order - 1);
      add_outputs(order, values, std::span(slots).first(older));
      add_outputs(order - 1, std::span(values).first(older), std::span(slots).subspan(older));
    }
    return {results_.rbegin(), results_.rend()};
  }

 private:
  std::size_t num_inputs(int order) const {
    return derivative_of_order(epilogue_, order).state().inputs.size();
  }
  Slot slot_of(std::size_t tensor) const { return tensors_[tensor] ? Slot{tensor} : Slot{}; }
  bool is_wanted(std::size_t tensor) const {
    return tensor < results_.size() && varies_[tensor] && call_.wants(results_.size() - 1 - tensor);
  }

  /// The direction of each of the first `num_variables` tensors is the one `offset` further on.
  void differentiate(std::size_t num_variables, std::size_t offset) {
    const auto moves = [&](std::size_t tensor) {
      return tensor < num_variables && varies_[tensor] && varies_[tensor + offset];
    };
    const auto add = [&](int order, std::span<const Slot> kept, std::span<const Slot> moved) {
      Term term{order, {kept.begin(), kept.end()}};
      for (const Slot& slot : moved) {
        Slot& direction = term.slots.emplace_back();
        if (slot.tensor && moves(*slot.tensor)) direction.tensor = *slot.tensor + offset;
        for (const auto& [a, b] : slot.products) {
          if (moves(a)) direction.products.emplace_back(a + offset, b);
          if (moves(b)) direction.products.emplace_back(a, b + offset);
        }
      }
      if (std::ranges::any_of(std::span(term.slots).subspan(kept.size()), &Slot::is_present))
        terms_.push_back(std::move(term));
    };
    for (const auto& [order, slots] : std::exchange(terms_, {})) {
      const auto older = std::span(slots).first(num_inputs(order - 1));
      add(order + 1, slots, older);
      add(order, older, std::span(slots).subspan(older.size()));
    }
  }

  std::optional<Tensor> value_of(const Slot& slot) const {
    std::optional<Tensor> total = slot.tensor ? tensors_[*slot.tensor] : std::nullopt;
    for (const auto& [a, b] : slot.products) total = product_(*tensors_[a], *tensors_[b], total);
    return total;
  }

  /// Runs the epilogue's backward of that order, whose outputs are the gradients of `targets`.
  void add_outputs(int order, std::span<const std::optional<Tensor>> inputs,
                   std::span<const Slot> targets) {
    const Formula& formula = derivative_of_order(epilogue_, order);
    std::vector<Argument> arguments(formula.definition().parameters.size() - further_.size(),
                                    nullptr);
    arguments.insert(arguments.end(), further_.begin(), further_.end());
    for (std::size_t i = inputs.size(); const int position : formula.state().inputs)
      arguments[position] = inputs[--i];

    const std::uint64_t reached = summary_of(formula, arguments).reached;
    std::uint64_t wanted = 0;
    std::vector<const Slot*> chosen;
    for (std::size_t output = 0; output < targets.size(); ++output) {
      const Slot& slot = targets[targets.size() - 1 - output];
      const bool is_needed = slot.tensor
                                 ? is_wanted(*slot.tensor)
                                 : std::ranges::any_of(slot.products, [&](const auto& pair) {
                                     return is_wanted(pair.first) || is_wanted(pair.second);
                                   });
      if (!is_needed || (reached >> output & 1) == 0) continue;
      wanted |= std::uint64_t{1} << output;
      chosen.push_back(&slot);
    }
    const std::vector<Tensor> gradients = call_for(formula, arguments, {}, wanted);
    for (std::size_t i = 0; i < gradients.size(); ++i) add_to(*chosen[i], gradients[i]);
  }

  void add_to(const Slot& slot, const Tensor& gradient) {
    const auto add = [&](std::size_t tensor, const Tensor& term) {
      results_[tensor] = results_[tensor] ? bias_epilogue(*results_[tensor], term) : term;
    };
    if (slot.tensor) add(*slot.tensor, gradient);
    for (const auto& [a, b] : slot.products) {
      const std::vector<Tensor> both =
          product_.call_backward({&gradient, 1}, *tensors_[a], *tensors_[b], plain_epilogue, {},
                                 (is_wanted(a) ? 1 : 0) | (is_wanted(b) ? 2 : 0));
      if (is_wanted(a)) add(a, both.front());
      if (is_wanted(b)) add(b, both.back());
    }
  }

  const Product& product_;
  const Formula& epilogue_;
  std::span<const Argument> further_;
  const OperatorCall& call_;
  std::vector<std::optional<Tensor>> tensors_;
  std::vector<bool> varies_;
  std::vector<Term> terms_;
  std::vector<std::optional<Tensor>> results_;
};

}  // namespace

std::vector<std::optional<Tensor>> higher_gradients(const Product& product, const Formula& epilogue,
                                                    std::span<const Argument> further,
                                                    std::span<const Tensor* const> tensors,
                                                    std::size_t num_forward_tensors,
                                                    const OperatorCall& call) {
  return Gradients(product, epilogue, further, tensors, num_forward_tensors, call).run();
}

}  // namespace kiln::ops
