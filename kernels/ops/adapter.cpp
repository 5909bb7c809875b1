#include "kernels/ops/adapter.h"

#include <list>

#include "kernels/formula/call.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln::ops {
namespace {

std::size_t count_of(const View& view) { return view.is_unused ? 0 : view.pair ? 2 : 1; }

/// A call of the formula or of one of its backwards.
class AdaptedCall {
 public:
  AdaptedCall(const Adapter& adapter, const OperatorCall& call)
      : adapter_(adapter),
        formula_(derivative_of_order(adapter.formula, call.order)),
        tensors_(tensors_of(call)) {
    const auto num_further =
        std::ranges::count(adapter.further, Parameter::Kind::pointer, &Argument::kind);
    Few<const View*> inputs;
    for (const View& view : adapter.inputs) inputs.push_back(&view);
    inputs.insert(inputs.end(), num_further, nullptr);
    for (const View& view : adapter.outputs) outputs_.push_back(&view);
    for (int order = 0; order < call.order; ++order) {
      outputs_.insert(outputs_.end(), inputs.begin(), inputs.end());
      std::swap(inputs, outputs_);
    }
    for (std::size_t next = 0;
         const View* view : span_of(inputs).first(inputs.size() - num_further)) {
      const Tensor* tensor = view != nullptr ? tensors_.at(next++) : nullptr;
      if (tensor == nullptr) {
        arguments_.insert(arguments_.end(), view != nullptr ? count_of(*view) : 1, nullptr);
      } else {
        see(*tensor, *view, [&](const Tensor& seen) { arguments_.emplace_back(seen); });
      }
    }
    arguments_.insert(arguments_.end(), adapter.further.begin(), adapter.further.end());
  }

  std::vector<Tensor> run(const OperatorCall& call) {
    FormulaOptions options{.over = adapter_.over, .saved = call.saved};
    if (call.order == 0 && !adapter_.result_shape)
      return formula_.call(span_of(arguments_), options);
    if (call.order == 1 && adapter_.result_shape) check_gradients();

    std::vector<Tensor> results;
    std::uint64_t wanted = 0;
    const std::size_t first = tensors_.size() - std::ranges::count_if(outputs_, std::identity());
    for_each_output([&](std::size_t output, const View& view, std::uint64_t bits) {
      const Tensor* like = tensors_[call.order == 0 ? 0 : first + output];
      if (!call.wants(output) || like == nullptr) return;
      const Tensor& result = results.emplace_back(
          call.order == 0 ? allocate(*like, *adapter_.result_shape,
                                     adapter_.result_dtype.value_or(like->dtype()))
                          : allocate(*like, like->shape(), like->dtype()));
      if (view.is_unused) result.fill(0);
      see(result, view, [&](const Tensor& seen) { options.into.push_back(seen); });
      wanted |= bits;
    });
    if (wanted != 0) call_for(formula_, span_of(arguments_), options, wanted);
    return results;
  }

  std::uint64_t reached() const {
    return outputs_holding(summary_of(formula_, span_of(arguments_)).reached);
  }

  /// A first backward has an output for each of its tensors after the gradients.
  std::uint64_t reads(const OperatorCall& call) const {
    std::uint64_t wanted = 0;
    for_each_output([&](std::size_t output, const View&, std::uint64_t bits) {
      if (call.wants(output)) wanted |= bits;
    });
    return outputs_holding(inputs_read(formula_, span_of(arguments_), wanted) >>
                           adapter_.formula.definition().num_outputs);
  }

 private:
  /// The operator's outputs that hold any of these outputs of the formula.
  std::uint64_t outputs_holding(std::uint64_t formula_outputs) const {
    std::uint64_t all = 0;
    for_each_output([&](std::size_t output, const View&, std::uint64_t bits) {
      if ((formula_outputs & bits) != 0) all |= std::uint64_t{1} << output;
    });
    return all;
  }

  /// Gives each of the operator's outputs with the bits of the formula's that it holds.
  void for_each_output(
      const std::function<void(std::size_t, const View&, std::uint64_t)>& visit) const {
    for (std::size_t output = 0, bit = 0; const View* view : outputs_) {
      const std::size_t count = view != nullptr ? count_of(*view) : 1;
      if (view != nullptr) visit(output++, *view, ((std::uint64_t{1} << count) - 1) << bit);
      bit += count;
    }
  }

  void see(const Tensor& tensor, const View& view, const std::function<void(const Tensor&)>& take) {
    if (view.is_unused) return;
    if (!view.pair)
      return take(view.shape ? views_.emplace_back(refined(tensor, *view.shape)) : tensor);
    for (const Tensor& half : split_gate(tensor, *view.pair)) take(views_.emplace_back(half));
  }

  Tensor allocate(const Tensor& like, const Shape& shape, DType dtype) const {
    return adapter_.keeps_layout ? empty_in_layout(like)
                                 : Tensor::empty(shape, dtype, like.device());
  }

  void check_gradients() const {
    const Tensor& x = *tensors_[adapter_.outputs.size()];
    adapter_.expect.floats("x", x);
    for (std::size_t i = 0; i < adapter_.outputs.size(); ++i) {
      if (tensors_[i] != nullptr)
        adapter_.expect.beside(x, i == 0 ? "grad" : "grad_sum", *tensors_[i],
                               *adapter_.result_shape);
    }
  }

  const Adapter& adapter_;
  const Formula& formula_;
  /// The operator's.
  Few<const Tensor*> tensors_;
  /// Null for the gradient of a further tensor, which the operator does not have.
  Few<const View*> outputs_;
  ArgumentList arguments_;
  std::list<Tensor> views_;
};

}  // namespace

std::vector<Tensor> Adapter::run(const OperatorCall& call) const {
  return AdaptedCall(*this, call).run(call);
}

std::uint64_t Adapter::reached(const OperatorCall& call) const {
  return AdaptedCall(*this, call).reached();
}

std::uint64_t Adapter::reads(const OperatorCall& call) const {
  return AdaptedCall(*this, call).reads(call);
}

Operator adapted(Operator described,
                 const std::function<Adapter(std::span<const Argument>)>& adapt) {
  const std::size_t count = described.parameters.size();
  described.run = [=](const OperatorCall& call) {
    return adapt(call.arguments.last(count)).run(call);
  };
  described.reached = [=](const OperatorCall& call) {
    return adapt(call.arguments.last(count)).reached(call);
  };
  described.reads = [=](const OperatorCall& call) {
    return adapt(call.arguments.last(count)).reads(call);
  };
  return described;
}

View pairs_in(const Expect& expect, const Tensor& x, const Argument& split) {
  if (x.rank() == 0 || x.size(-1) % 2 != 0)
    expect.fail("x", "needs an even last dimension, but its shape is " + x.shape().to_string());
  return {.pair =
              expect.choice("split", static_cast<Split>(integer_of(split)), Split::interleaved)};
}

Tensor refined(const Tensor& tensor, const Shape& shape) {
  Strides strides = shape;
  int source = tensor.rank();
  // What is left of the source's dimension, and the stride of that rest.
  std::int64_t extent = 1;
  std::int64_t stride = 1;
  bool fits = shape.numel() == tensor.numel();
  for (int dim = shape.rank(); fits && dim-- > 0;) {
    while (extent == 1 && shape[dim] != 1 && source > 0) {
      extent = tensor.shape()[--source];
      stride = tensor.strides()[source];
    }
    strides[dim] = stride;
    if (tensor.numel() == 0) continue;
    fits = extent % shape[dim] == 0;
    extent /= shape[dim];
    stride *= shape[dim];
  }
  if (!fits)
    refuse("", "a tensor has the shape {}, which does not match {}", tensor.shape().to_string(),
           shape.to_string());
  return TensorAccess::view(tensor, 0, shape, strides);
}

}  // namespace kiln::ops
