#include <limits>

#include "kernels/ops/rows.h"
#include "kernels/ops/tape.h"

namespace kiln::ops {
namespace {

constexpr int finishing_block = 4096;

Value class_of(const Rows& rows, const Ptr& target, const Index& ignore_index,
               const Index& classes) {
  const Value given = cast(rows.load_by_row(target), i64);
  device_assert((given == ignore_index) | ((given >= 0) & (given < classes)),
                "cross_entropy: a target is neither a class nor ignore_index", rows.live());
  return given;
}

KILN_ROW_KERNEL(cross_entropy_rows, Ptr x, Ptr target, Ptr losses, Index ignore_index,
                Index classes) {
  const auto [highest, total] = rows.exponential_sum(x);
  const Value chosen = class_of(rows, target, ignore_index, classes);
  const Value counts = (chosen != ignore_index) & (cast(chosen, u64) < cast(classes, u64));
  const Value own = load(x + rows.start() + chosen, counts & rows.live());
  rows.store_by_row(losses, where(counts, log(total) + (highest - own), 0));
}

/// `grad` has a value for each row, or one for all; so the mean's is divided by `count`.
KILN_ROW_KERNEL(cross_entropy_backward_rows, Ptr x, Ptr target, Ptr grad, Ptr count, Ptr grad_x,
                Index ignore_index, Index classes, bool BY_ROW) {
  const auto [highest, total] = rows.exponential_sum(x);
  const Value chosen = class_of(rows, target, ignore_index, classes);
  const Value given = cast(BY_ROW ? rows.load_by_row(grad) : load(grad), total.dtype());
  const Value pull = count.present() ? given / load(count) : given;
  const Value factor = 1 / total;
  rows.write({grad_x}, [&](const Rows::Chunk& chunk) {
    const Value share =
        kiln::exp(chunk.load(x, -std::numeric_limits<double>::infinity()) - highest) * factor;
    return Tiles{
        where(chosen == ignore_index, 0, where(chunk.columns == chosen, share - 1, share) * pull)};
  });
}

/// The sum or the mean of the losses; or without them, how many targets count.
void trace_finish(Ptr losses, Ptr target, Ptr result, Index n, Index ignore_index, bool MEAN) {
  const DType dtype = working_dtype(result.dtype());
  Var total = zeros({finishing_block}, dtype);
  Var count = zeros({finishing_block}, i32);
  for (const Value start : range(0, n, finishing_block)) {
    const Value offsets = start + arange(0, finishing_block);
    if (losses.present()) total += load(losses + offsets, offsets < n);
    count += cast((load(target + offsets, offsets < n) != ignore_index) & (offsets < n), i32);
  }
  const Value counted = cast(kiln::sum(count), dtype);
  store(result, !losses.present() ? counted : MEAN ? kiln::sum(total) / counted : kiln::sum(total));
}

void trace_one_hot(Ptr target, Ptr y, Index n, Index classes, Index inner, Index ignore_index) {
  const Value offsets = program_id(0) * 1024 + arange(0, 1024);
  const Value chosen =
      load(target + offsets / (classes * inner) * inner + offsets % inner, offsets < n);
  store(y + offsets, (chosen == offsets / inner % classes) & (chosen != ignore_index), offsets < n);
}

const KernelOf finish("kiln.cross_entropy_finish",
                      "Ptr losses, Ptr target, Ptr result, Index n, Index ignore_index, bool MEAN",
                      &trace_finish);
const KernelOf one_hot("kiln.one_hot",
                       "Ptr target, Ptr y, Index n, Index classes, Index inner, Index ignore_index",
                       &trace_one_hot);

/// A call's arguments, which it checks.
struct LossCall {
  LossCall(const Tensor& x, const Tensor& given, std::int64_t ignore_index, Reduction reduction)
      : x(x),
        target(given),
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
    target = contiguous(target);
  }

  Shape result_shape() const { return reduction == Reduction::none ? target.shape() : Shape{}; }

  Tensor forward() const {
    Tensor result = Tensor::empty(result_shape(), x.dtype(), x.device());
    const Tensor losses = reduction == Reduction::none
                              ? result
                              : Tensor::empty(target.shape(), working_dtype(x.dtype()), x.device());
    cross_entropy_rows.launch(RowPlan::Work::reads, target.numel(), x.size(axis),
                              {as_rows(x, axis), target, losses, ignore_index, x.size(axis)});
    if (reduction != Reduction::none)
      finish[1](losses, target, result, target.numel(), ignore_index, reduction == Reduction::mean);
    return result;
  }

  /// Only for a mean.
  std::optional<Tensor> count() const {
    if (reduction != Reduction::mean) return std::nullopt;
    Tensor counted = Tensor::empty({}, working_dtype(x.dtype()), x.device());
    finish[1](nullptr, target, counted, target.numel(), ignore_index, true);
    return counted;
  }

  Tensor backward(const Tensor& grad) const {
    expect.beside(x, "grad", grad, result_shape());
    return along_axis(x, axis, [&](const Tensor& result, std::int64_t rows, std::int64_t classes) {
      cross_entropy_backward_rows.launch(
          RowPlan::Work::holds_one, rows, classes,
          {as_rows(x, axis), target, contiguous(grad), count(), result, ignore_index, classes,
           reduction == Reduction::none});
    });
  }

  std::vector<Taped> compose(Taped logits) const {
    const Tensor chosen = Tensor::empty_like(logits.tensor());
    one_hot[cdiv(x.numel(), 1024)](
        target, chosen, x.numel(), x.size(axis),
        x.rank() > 1 ? target.numel() / std::max<std::int64_t>(x.size(0), 1) : 1, ignore_index);
    Taped weights = taped::scale(taped::constant(logits, chosen), -1);
    if (const std::optional<Tensor> counted = count()) {
      const Taped root = taped::rsqrt(taped::constant(logits, *counted));
      weights = taped::weigh(root * root, weights);
    }
    const Taped terms = taped::weigh(taped::log_softmax(logits, axis), weights);
    return {taped::reshape(
        taped::sum_to(terms,
                      reduction == Reduction::none ? with_extent(x.shape(), axis, 1) : Shape{}),
        result_shape())};
  }

  Expect expect{"cross_entropy"};
  const Tensor& x;
  Tensor target;
  std::int64_t ignore_index;
  Reduction reduction;
  int axis;
};

LossCall read(std::span<const Argument> own) {
  return {tensor_of(own[0]), tensor_of(own[1]), integer_of(own[2]),
          static_cast<Reduction>(integer_of(own[3]))};
}

std::vector<Tensor> run(const OperatorCall& call) {
  const LossCall checked = read(call.arguments.last(4));
  if (call.order < 2)
    return {call.order == 0 ? checked.forward() : checked.backward(tensor_of(call.arguments[0]))};
  return differentiate([&](auto tensors) { return checked.compose(*tensors[0]); }, {.tensors = 2},
                       call);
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
                  .autocast = Autocast::widen};
});

}  // namespace

Tensor cross_entropy(const Tensor& x, const Tensor& target, std::int64_t ignore_index,
                     Reduction reduction) {
  return LossCall(x, target, ignore_index, reduction).forward();
}

Tensor cross_entropy_backward(const Tensor& grad, const Tensor& x, const Tensor& target,
                              std::int64_t ignore_index, Reduction reduction) {
  return LossCall(x, target, ignore_index, reduction).backward(grad);
}

}  // namespace kiln::ops
