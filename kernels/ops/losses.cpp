// The losses as formulas.
#include "kernels/ops/losses.h"

#include <kiln/kiln.h>

#include "kernels/formula/state.h"
#include "kernels/ops/checks.h"

namespace kiln::ops {

using math::Real;
using Optional = const std::optional<Value>&;

namespace {

/// A row's logsumexp in two parts. Their sum would round the highest logit's share away before
/// another logit is subtracted.
struct Logits {
  explicit Logits(const Value& x)
      : x(x),
        highest(math::detach(kiln::max(x))),
        log_sum(log(kiln::sum(kiln::exp(x - highest)))) {}

  /// The negative log-probability of a logit.
  Value loss_of(const Value& logit) const { return log_sum + (highest - logit); }

  Value x;
  Value highest;
  Value log_sum;
};

Value checked_class(const Value& x, const Value& target, const Index& ignore_index) {
  const Value chosen = cast(target, i64);
  device_assert((chosen == ignore_index) | ((chosen >= 0) & (chosen < math::row_length(x))),
                "cross_entropy: a target is neither a class nor ignore_index");
  return chosen;
}

Value divided(const Value& loss, Optional divisor) { return divisor ? loss / *divisor : loss; }

/// The fast approximation errs far less than the rounding of 16-bit logits has.
Results trace_tanh(Value x, bool is_fast) {
  const FastMath fast(is_fast);
  return kiln::tanh(x);
}

// The derived backward is accurate where the slope is tiny, which takes another exponential.
const Elementwise capping_tanh(define_formula("kiln.capping_tanh", "Value x, bool is_fast", 1,
                                              &trace_tanh));
KILN_BACKWARD(capping_tanh, Value grad, Value x, bool is_fast) {
  const Value y = capping_tanh(x, is_fast);
  return grad * (1 - y * y);
}

Results trace_full(Real x, Value target, Optional weight, Optional divisor, Optional z_divisor,
                   Index ignore_index, Scalar smoothing, Scalar z_loss, Scalar softcap,
                   bool smooths, bool has_z_loss, bool caps) {
  const Logits logits(caps ? softcap * capping_tanh(x * (1 / softcap), storage_dtype(x).size() <= 2)
                           : Value(x));
  const Value classes = cast(math::row_length(x), x.dtype());
  const Value total = logits.highest + logits.log_sum;
  const auto by_class = [&](const Value& value) { return weight ? *weight * value : value; };
  const auto finished = [&](const Value& loss) {
    const Value share = divided(loss, divisor);
    return has_z_loss ? share + divided(z_loss * total * total, z_divisor) : share;
  };
  if (target.dtype().is_float()) {
    const Value share = by_class(smooths ? target * (1 - smoothing) + smoothing / classes : target);
    return finished(kiln::sum(share * logits.loss_of(logits.x)));
  }
  const Value chosen = checked_class(x, target, ignore_index);
  // Written with ==, it would be one load. A row that is overwritten could then not be split.
  const auto at_class = [&](const Value& values) {
    return kiln::sum(where(math::position(x) != chosen, 0, values));
  };
  Value loss = logits.loss_of(at_class(logits.x));
  if (weight) loss *= at_class(*weight);
  if (smooths) {
    // In this form, the sums share the pass that finds the logsumexp.
    const Value uniform =
        total * (weight ? kiln::sum(*weight) : classes) - kiln::sum(by_class(logits.x));
    loss = (1 - smoothing) * loss + smoothing / classes * uniform;
  }
  return where(chosen == ignore_index, 0, finished(loss));
}

FormulaDefinition define_full() {
  return detail::reducing(define_formula(
      "kiln.full_cross_entropy",
      "Real x, Value target, Optional weight, Optional divisor, Optional z_divisor, "
      "Index ignore_index, Scalar smoothing, Scalar z_loss, Scalar softcap, bool smooths, "
      "bool has_z_loss, bool caps",
      1, &trace_full));
}

/// The gradient of each row's loss comes first. The results are that loss and the gradient of `x`.
FormulaDefinition define_with_gradient() {
  FormulaDefinition both = define_full();
  both.name = "kiln.cross_entropy_and_gradient";
  both.num_outputs = 2;
  both.parameters.insert(both.parameters.begin(), {"grad", Parameter::Kind::pointer});
  both.body = [](std::span<const Binding> bindings, std::span<const Value> values) -> Results {
    return {full_cross_entropy.state().apply(bindings.subspan(1), values.subspan(1))[0],
            full_cross_entropy.derivative().state().apply(bindings, values)[0]};
  };
  return both;
}

/// A loss's own gradient is most often 1, and the gradients then need not be touched.
void trace_scale(Ptr x, Ptr factor, Index n, int block_size) {
  const Value by = load(factor);
  if_then(by != 1, [&] {
    const Value offsets = program_id(0) * block_size + arange(0, block_size);
    store(x + offsets, cast(load(x + offsets, offsets < n), by.dtype()) * by, offsets < n);
  });
}

// kiln.torch.linear_cross_entropy finds these by name.
const KernelOf scale_in_place("kiln.scale_in_place", "Ptr x, Ptr factor, Index n, int BLOCK_SIZE",
                              &trace_scale);
const FormulaOf<2> cross_entropy_and_gradient(define_with_gradient());

}  // namespace

const FormulaOf<1> full_cross_entropy(define_full());

namespace formulas {

KILN_FORMULA(cross_entropy, Real x, Value target, std::optional<Value> divisor,
             Index ignore_index) {
  auto chosen = checked_class(x, target, ignore_index);
  auto loss = Logits(x).loss_of(kiln::sum(where(position(x) == chosen, x, 0)));
  return where(chosen == ignore_index, 0, divided(loss, divisor));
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

}  // namespace kiln::ops
