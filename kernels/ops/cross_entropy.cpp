// cross_entropy under PyTorch's signature: the classes are dimension 1, and the rows' losses are
// reduced.
#include <cmath>

#include "kernels/ops/adapter.h"
#include "kernels/ops/losses.h"

namespace kiln::ops {
namespace {

using Optional = const std::optional<Value>&;

/// The mean of the losses that count; or without them, how many those are, or the sum of their
/// weights.
Results trace_counted(Value target, Optional losses, Optional weights, Index ignore_index) {
  const Value counts = cast(target, i64) != ignore_index;
  const Value count = kiln::sum(weights ? where(counts, *weights, 0) : counts);
  return losses ? kiln::sum(*losses) / count : count;
}

/// The losses are already divided. As in PyTorch, a mean of none is NaN.
Results trace_total(Value losses, Optional divisor) {
  return divisor ? kiln::sum(losses) + 0 / *divisor : kiln::sum(losses);
}

// The dots keep them out of lists of formulas.
const FormulaOf<1> over_counted(detail::reducing(define_formula(
    "kiln.over_counted", "Value target, Value losses, Value weights, Index ignore_index", 1,
    &trace_counted)));
const FormulaOf<1> total_loss(detail::reducing(
    define_formula("kiln.total_loss", "Value losses, Value divisor", 1, &trace_total)));
// The loss's own kernel reports a target that is out of range.
const Elementwise nearest_class(define_formula(
    "kiln.nearest_class", "Value target, Index last", 1,
    +[](Value target, Index last) -> Results { return clamp(cast(target, i64), 0, last); }));

/// A call's arguments, which it checks.
class LossCall {
 public:
  LossCall(const Tensor& x, const Tensor& target, CrossEntropyOptions options)
      : x_(x), target_(target), options_(std::move(options)), axis_(x.rank() > 1 ? 1 : 0) {
    expect_.floats("x", x);
    expect_.on_device_of(x, "target", target);
    if (x.rank() == 0 || x.size(axis_) == 0)
      expect_.fail("x", "has the shape " + x.shape().to_string() +
                            ", so it has no dimension for the classes");
    check_target();
    check_options();
  }

  std::vector<Tensor> run(OperatorCall call) {
    if (call.order == 1) {
      if (options_.weight && call.wants(2) && !has_probabilities())
        expect_.fail("weight", "gets no gradient where the targets are classes; detach it");
      // The first backward has no result for classes.
      if (!has_probabilities()) call.wanted &= 1;
    }
    const bool is_total = call.order == 0 && options_.reduction != Reduction::none;
    if (options_.reduction == Reduction::mean && !(is_total && is_plain())) find_divisors();
    if (is_total) return {total(call.saved)};
    return adapter().run(call);
  }

  /// A mean's gradient is that of a sum of losses which are each divided by their count.
  Adapter adapter() const {
    const bool is_summed = options_.reduction != Reduction::none;
    const View each_row{with_extent(x_.shape(), axis_, 1)};
    return {.expect = expect_,
            .formula = is_plain() ? formulas::cross_entropy : full_cross_entropy,
            .inputs = {View{}, has_probabilities() ? View{} : each_row,
                       View{.shape = class_shape(), .is_unused = is_plain()}},
            .outputs = {is_summed ? View{} : each_row},
            .further = further(),
            .over = axis_,
            .result_shape = is_summed ? Shape{} : rows(),
            .result_dtype = options_.dtype};
  }

  /// The parts of a mean do not add up, as each would have a count of its own.
  std::string subscripts() const {
    const bool is_mean = options_.reduction == Reduction::mean;
    const std::string x =
        subscripts_with_whole(x_.shape(), is_mean ? 0 : axis_, is_mean ? x_.rank() : axis_ + 1);
    const std::string rest = std::string(x).erase(axis_, 1);
    return fmt::format("{},{},{}->{}", x, has_probabilities() ? x : rest, x[axis_],
                       options_.reduction == Reduction::none ? rest : "");
  }

 private:
  bool has_probabilities() const {
    return target_.dtype().is_float() && target_.rank() == x_.rank();
  }
  bool is_plain() const {
    return !has_probabilities() && !options_.weight && options_.label_smoothing == 0 &&
           options_.z_loss == 0 && !options_.softcap;
  }
  Shape rows() const { return with_extent(x_.shape(), axis_, std::nullopt); }
  Shape class_shape() const {
    return with_extent(std::vector<std::int64_t>(x_.rank(), 1), axis_, x_.size(axis_));
  }

  void check_target() const {
    if (has_probabilities()) {
      expect_.beside(x_, "target", target_, x_.shape());
      if (options_.ignore_index >= 0)
        expect_.fail("ignore_index", "names a class, but", "target", "holds probabilities");
      return;
    }
    if (!target_.dtype().is_integer() || target_.dtype() == u64) {
      expect_.fail("target", fmt::format("holds classes as integers that fit in i64, not {}; or "
                                         "probabilities in the shape {}",
                                         target_.dtype(), x_.shape().to_string()));
    }
    if (target_.shape() != rows())
      expect_.fail("target", "has the shape " + target_.shape().to_string() + ", but must have " +
                                 rows().to_string());
  }

  void check_options() const {
    const auto check = [&](const char* role, double value, bool holds, const char* wanted) {
      if (!holds || !std::isfinite(value))
        expect_.fail(role, fmt::format("must be {}, but is {}", wanted, value));
    };
    const auto& [ignore_index, reduction, weight, smoothing, z_loss, softcap, dtype] = options_;
    expect_.choice("reduction", reduction, Reduction::sum);
    if (weight) expect_.beside(x_, "weight", *weight, {x_.size(axis_)});
    check("label_smoothing", smoothing, smoothing >= 0 && smoothing <= 1, "from 0 to 1");
    check("z_loss", z_loss, z_loss >= 0, "finite and 0 or more");
    if (softcap) check("softcap", *softcap, *softcap > 0, "finite and positive");
    if (dtype && (!dtype->is_float() || dtype->is_fp8()))
      expect_.fail("dtype", fmt::format("must be f16, bf16, f32 or f64, but is {}", *dtype));
  }

  /// The formula's arguments after the operator's tensors.
  Few<Argument> further() const {
    const auto& [ignore_index, reduction, weight, smoothing, z_loss, softcap, dtype] = options_;
    if (is_plain()) return {divisor_, ignore_index};
    return {divisor_,       z_divisor_,  ignore_index,       smoothing, z_loss, softcap.value_or(1),
            smoothing != 0, z_loss != 0, softcap.has_value()};
  }

  Tensor new_number(DType dtype) const { return Tensor::empty({}, dtype, x_.device()); }
  Tensor as_one_row(const Tensor& number) const {
    return number.reshape(std::vector<std::int64_t>(x_.rank() - 1, 1));
  }

  void find_divisors() {
    const auto count = [&](const std::optional<Tensor>& weights) {
      Tensor sum = new_number(working_dtype(x_.dtype()));
      if (has_probabilities()) {
        sum.fill(rows().numel());
      } else {
        over_counted.over().into(as_one_row(sum))(target_, nullptr, weights, options_.ignore_index);
      }
      return sum;
    };
    std::optional<Tensor> weights;
    if (options_.weight && !has_probabilities()) {
      weights = embedding(options_.weight->unsqueeze(1), nearest_class(target_, x_.size(axis_) - 1))
                    .squeeze(-1);
    }
    divisor_ = count(weights);
    if (options_.z_loss != 0) z_divisor_ = weights ? count(std::nullopt) : divisor_;
  }

  Tensor total(std::optional<Tensor>* saved) const {
    Tensor result = new_number(options_.dtype.value_or(x_.dtype()));
    const Shape each_row = with_extent(x_.shape(), axis_, 1);
    const Tensor losses = Tensor::empty(rows(), working_dtype(x_.dtype()), x_.device());
    const Tensor targets = has_probabilities() ? target_ : refined(target_, each_row);
    std::optional<Tensor> weight;
    if (options_.weight) weight = refined(*options_.weight, class_shape());
    const Adapter rows = adapter();
    Few<Argument> arguments{x_, targets};
    if (!is_plain()) arguments.emplace_back(weight);
    arguments.insert(arguments.end(), rows.further.begin(), rows.further.end());
    rows.formula.call(span_of(arguments),
                      {.into = {refined(losses, each_row)}, .over = axis_, .saved = saved});
    if (options_.reduction == Reduction::mean && is_plain()) {
      over_counted.over().into(as_one_row(result))(target_, losses, nullptr, options_.ignore_index);
    } else {
      total_loss.over().into(as_one_row(result))(losses, divisor_);
    }
    return result;
  }

  Expect expect_{"cross_entropy"};
  const Tensor& x_;
  const Tensor& target_;
  CrossEntropyOptions options_;
  int axis_;
  /// For a mean, what each row's loss and its z-loss are divided by.
  std::optional<Tensor> divisor_;
  std::optional<Tensor> z_divisor_;
};

const std::vector<Argument> defaults{-100, Reduction::mean, nullptr,     0.0,
                                     0.0,  std::nan(""),    std::nan("")};

/// A call of the operator or of its first backward may end at `reduction`.
Few<Argument> completed(std::span<const Argument> given) {
  Few<Argument> all(given.begin(), given.end());
  if (all.size() <= 5) all.insert(all.end(), defaults.begin() + 2, defaults.end());
  return all;
}

/// Hands `use` the checked arguments, and the call with all of them.
auto with_loss(OperatorCall call, const auto& use) {
  const Few<Argument> all = completed(call.arguments);
  call.arguments = span_of(all);
  const std::span<const Argument> arguments = call.arguments.last(2 + defaults.size());
  CrossEntropyOptions options{
      integer_of(arguments[2]), static_cast<Reduction>(integer_of(arguments[3])),
      optional_of(arguments[4]), arguments[5].number.to_double(), arguments[6].number.to_double()};
  if (!std::isnan(arguments[7].number.to_double()))
    options.softcap = arguments[7].number.to_double();
  if (arguments[8].kind == Parameter::Kind::dtype)
    options.dtype = Binding(integer_of(arguments[8])).dtype();
  return use(LossCall(tensor_of(arguments[0]), tensor_of(arguments[1]), std::move(options)), call);
}

std::vector<Tensor> run_cross_entropy(const OperatorCall& given) {
  return with_loss(given, [](LossCall loss, const OperatorCall& call) { return loss.run(call); });
}

std::uint64_t cross_entropy_reached(const OperatorCall& given) {
  return with_loss(given, [](const LossCall& loss, const OperatorCall& call) {
    return loss.adapter().reached(call);
  });
}

std::string cross_entropy_subscripts(std::span<const Argument> arguments) {
  return with_loss({arguments},
                   [](const LossCall& loss, const auto&) { return loss.subscripts(); });
}

const RegisteredOperator cross_entropy_operator([] {
  std::vector<Parameter> parameters =
      parameters_of<Ptr, Ptr, Index, Reduction, Ptr, Scalar, Scalar, Scalar, DType>(
          "Ptr x, Ptr target, Index ignore_index, Reduction reduction, Ptr weight, "
          "Scalar label_smoothing, Scalar z_loss, Scalar softcap, DType dtype");
  for (Parameter& parameter : std::span(parameters).last(2)) parameter.is_optional = true;
  return Operator{.name = "cross_entropy",
                  .parameters = parameters,
                  .defaults = defaults,
                  .run = run_cross_entropy,
                  .subscripts = cross_entropy_subscripts,
                  .autocast = Autocast::widen,
                  .reached = cross_entropy_reached};
});

}  // namespace

Tensor cross_entropy(const Tensor& x, const Tensor& target, const CrossEntropyOptions& options) {
  return LossCall(x, target, options).run({std::array<Argument, 3>{x, target, options.weight}})[0];
}

Tensor cross_entropy_backward(const Tensor& grad, const Tensor& x, const Tensor& target,
                              const CrossEntropyOptions& options) {
  return LossCall(x, target, options)
      .run(
          {std::array<Argument, 4>{grad, x, target, options.weight}, /*order=*/1, /*wanted=*/1})[0];
}

Tensor cross_entropy(const Tensor& x, const Tensor& target, std::int64_t ignore_index,
                     Reduction reduction) {
  return cross_entropy(x, target, CrossEntropyOptions{ignore_index, reduction});
}

Tensor cross_entropy_backward(const Tensor& grad, const Tensor& x, const Tensor& target,
                              std::int64_t ignore_index, Reduction reduction) {
  return cross_entropy_backward(grad, x, target, CrossEntropyOptions{ignore_index, reduction});
}

}  // namespace kiln::ops
