#include "kernels/ops/adapter.h"
#include "kernels/ops/checks.h"

namespace kiln::ops {

using math::Real;

namespace formulas {

// `logsumexp(x)` would round the highest logit's share away before the target's is subtracted.
KILN_FORMULA(cross_entropy, Real x, Value target, std::optional<Value> divisor,
             Index ignore_index) {
  auto chosen = cast(target, i64);
  device_assert((chosen == ignore_index) | ((chosen >= 0) & (chosen < row_length(x))),
                "cross_entropy: a target is neither a class nor ignore_index");
  auto highest = detach(kiln::max(x));
  auto loss = log(kiln::sum(kiln::exp(x - highest))) +
              (highest - kiln::sum(where(position(x) == chosen, x, 0)));
  return where(chosen == ignore_index, 0, divisor ? loss / *divisor : loss);
}
KILN_DEFAULTS(cross_entropy, nullptr, -100);
KILN_ANNOTATE(cross_entropy, positions, "target");

}  // namespace formulas

namespace {

/// `p * difference`, where a probability of 0 adds nothing, even beside an infinity.
Value weighed(const Value& p, const Value& difference) { return where(p == 0, 0, p * difference); }

}  // namespace

KILN_FORMULA(kl_divergence, Real x, Real target, bool log_target) {
  return kiln::sum(log_target ? weighed(kiln::exp(target), target - x)
                              : weighed(target, log(target) - x));
}
KILN_DEFAULTS(kl_divergence, false);
KILN_ANNOTATE(kl_divergence, autocast, Autocast::widen);

KILN_FORMULA(js_divergence, Real x, Real target, Scalar beta) {
  auto p = beta * kiln::exp(target);
  auto q = (1 - beta) * kiln::exp(x);
  auto mixture = log(p + q);
  return kiln::sum(weighed(p, target - mixture) + weighed(q, x - mixture));
}
KILN_DEFAULTS(js_divergence, 0.5);
KILN_ANNOTATE(js_divergence, autocast, Autocast::widen);
KILN_ANNOTATE(
    js_divergence, check,
    expect(2, [](double beta) { return beta > 0 && beta < 1; }, "beta must lie between 0 and 1"));

namespace {

/// The mean of the losses that count; or without them, how many those are.
Results trace_counted(Value target, std::optional<Value> losses, Index ignore_index) {
  const Value count = kiln::sum(cast(target, i64) != ignore_index);
  return losses ? kiln::sum(*losses) / count : count;
}

// The dot keeps it out of lists of formulas.
const FormulaOf<1> over_counted(detail::reducing(define_formula(
    "kiln.over_counted", "Value target, Value losses, Index ignore_index", 1, &trace_counted)));

/// A call's arguments, which it checks.
struct LossCall {
  LossCall(const Tensor& x, const Tensor& target, std::int64_t ignore_index, Reduction reduction)
      : x(x),
        target(target),
        ignore_index(ignore_index),
        reduction(reduction),
        axis(x.rank() > 1 ? 1 : 0) {
    expect.floats("x", x);
    expect.on_device_of(x, "target", target);
    if (x.rank() == 0 || x.size(axis) == 0)
      expect.fail("x", "has the shape " + x.shape().to_string() + ", and so no classes");
    if (!target.dtype().is_integer() || target.dtype() == u64)
      expect.fail("target", "holds classes as integers that fit in i64, not " +
                                std::string(target.dtype().name()));
    if (const Shape rest = with_extent(x.shape(), axis, std::nullopt); target.shape() != rest)
      expect.fail("target", "has the shape " + target.shape().to_string() + ", but must have " +
                                rest.to_string());
    expect.choice("reduction", reduction, Reduction::sum);
  }

  /// A mean's gradient is that of a sum of losses which are each divided by their count.
  Adapter adapter(const std::optional<Tensor>& count) const {
    const View each_row{with_extent(x.shape(), axis, 1)};
    const bool is_summed = reduction != Reduction::none;
    return {.expect = expect,
            .formula = formulas::cross_entropy,
            .inputs = {View{}, each_row},
            .outputs = {is_summed ? View{} : each_row},
            .further = {count, ignore_index},
            .over = axis,
            .result_shape = is_summed ? Shape{} : target.shape()};
  }

  std::vector<Tensor> run(OperatorCall call) const {
    if (call.order == 0 && reduction != Reduction::none) return {total(call.saved)};
    // The first backward has no result for the targets.
    if (call.order == 1) call.wanted &= 1;
    std::optional<Tensor> count;
    if (reduction == Reduction::mean) {
      count = Tensor::empty({}, working_dtype(x.dtype()), x.device());
      over_counted.over().into(as_one_row(*count))(target, nullptr, ignore_index);
    }
    return adapter(count).run(call);
  }

  Tensor total(std::optional<Tensor>* saved) const {
    Tensor result = Tensor::empty({}, x.dtype(), x.device());
    const Shape each_row = with_extent(x.shape(), axis, 1);
    const Tensor losses = Tensor::empty(target.shape(), working_dtype(x.dtype()), x.device());
    const Tensor targets = refined(target, each_row);
    formulas::cross_entropy.call(
        std::array<Argument, 4>{x, targets, nullptr, ignore_index},
        {.into = {refined(losses, each_row)}, .over = axis, .saved = saved});
    if (reduction == Reduction::mean) {
      over_counted.over().into(as_one_row(result))(target, losses, ignore_index);
    } else {
      formulas::sum.over().into(as_one_row(result))(losses);
    }
    return result;
  }

  Tensor as_one_row(const Tensor& number) const {
    return number.reshape(std::vector<std::int64_t>(target.rank(), 1));
  }

  Expect expect{"cross_entropy"};
  const Tensor& x;
  const Tensor& target;
  std::int64_t ignore_index;
  Reduction reduction;
  int axis;
};

LossCall read(std::span<const Argument> own) {
  return {tensor_of(own[0]), tensor_of(own[1]), integer_of(own[2]),
          static_cast<Reduction>(integer_of(own[3]))};
}

std::vector<Tensor> run(const OperatorCall& call) { return read(call.arguments.last(4)).run(call); }

std::uint64_t reached(const OperatorCall& call) {
  return read(call.arguments.last(4)).adapter(std::nullopt).reached(call);
}

/// The parts of a mean do not add up, as each would have a count of its own.
std::string subscripts(std::span<const Argument> arguments) {
  const LossCall call = read(arguments);
  const bool is_mean = call.reduction == Reduction::mean;
  const std::string x = subscripts_with_whole(call.x.shape(), is_mean ? 0 : call.axis,
                                              is_mean ? call.x.rank() : call.axis + 1);
  const std::string target = std::string(x).erase(call.axis, 1);
  return x + "," + target + "->" + (call.reduction == Reduction::none ? target : "");
}

const RegisteredOperator cross_entropy_operator([] {
  return Operator{.name = "cross_entropy",
                  .parameters = parameters_of<Ptr, Ptr, Index, Reduction>(
                      "Ptr x, Ptr target, Index ignore_index, Reduction reduction"),
                  .defaults = {-100, Reduction::mean},
                  .run = run,
                  .subscripts = subscripts,
                  .autocast = Autocast::widen,
                  .reached = reached};
});

}  // namespace

Tensor cross_entropy(const Tensor& x, const Tensor& target, std::int64_t ignore_index,
                     Reduction reduction) {
  return run({std::array<Argument, 4>{x, target, ignore_index, reduction}})[0];
}

Tensor cross_entropy_backward(const Tensor& grad, const Tensor& x, const Tensor& target,
                              std::int64_t ignore_index, Reduction reduction) {
  return run({std::array<Argument, 5>{grad, x, target, ignore_index, reduction}, /*order=*/1})[0];
}

}  // namespace kiln::ops
