// The losses as formulas.
#include "kernels/ops/losses.h"

#include <kiln/kiln.h>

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

/// A row's loss with all of the options.
class FullLoss {
 public:
  struct Options {
    std::optional<Value> weight, divisor, z_divisor;
    Index ignore_index;
    Scalar smoothing, z_loss, softcap;
    bool smooths, has_z_loss, caps;
  };

  /// `x_at_target` is the element at each row's class, if the caller has it.
  FullLoss(const Value& x, const Value& target, const Options& options, Optional x_at_target = {})
      : options_(options), is_narrow_(storage_dtype(x).size() <= 2), logits_(capped(x)) {
    const Value classes = cast(math::row_length(x), x.dtype());
    const Value even = options.smoothing / classes;
    const Value kept = options.smooths ? 1 - options.smoothing : Value(full({}, 1, x.dtype()));
    if (target.dtype().is_float()) {
      shares_ = by_class(options.smooths ? target * kept + even : target);
      total_share_ = kiln::sum(shares_);
      loss_ = kiln::sum(shares_ * logits_.loss_of(logits_.x));
      return;
    }
    const Value chosen = checked_class(x, target, options.ignore_index);
    is_chosen_ = math::position(x) == chosen;
    const auto at_class = [&](const Value& all) { return kiln::sum(where(is_chosen_, all, 0)); };
    is_ignored_ = chosen == options.ignore_index;
    total_share_ = chosen_share_ = options.weight ? kept * at_class(*options.weight) : kept;
    loss_ =
        chosen_share_ * logits_.loss_of(x_at_target ? capped(*x_at_target) : at_class(logits_.x));
    if (!options.smooths) return;
    // In this form, the sums share the pass that finds the logsumexp.
    const Value all_weights = options.weight ? kiln::sum(*options.weight) : classes;
    shares_ = by_class(even);
    total_share_ += even * all_weights;
    loss_ += even * (logsumexp() * all_weights - kiln::sum(by_class(logits_.x)));
  }

  Value loss() const {
    const Value share = divided(loss_, options_.divisor);
    if (!options_.has_z_loss) return if_counted(share);
    return if_counted(share +
                      divided(options_.z_loss * logsumexp() * logsumexp(), options_.z_divisor));
  }

  /// The derived gradient of `x` takes three times the instructions, as it chooses for each
  /// element.
  Value gradient(const Value& grad) const {
    const Value scale = if_counted(divided(grad, options_.divisor));
    Value factor = scale * total_share_;
    if (options_.has_z_loss)
      factor += if_counted(divided(grad * 2 * options_.z_loss * logsumexp(), options_.z_divisor));
    // The slope of a cap needs the logits, and holding their exponentials too would halve a row.
    const Value shifted = logits_.x - logits_.highest;
    Value result = options_.caps ? kiln::exp(shifted - logits_.log_sum) * factor
                                 : kiln::exp(shifted) * (factor / kiln::sum(kiln::exp(shifted)));
    if (shares_.defined()) result -= scale * shares_;
    if (is_chosen_.defined()) result = where(is_chosen_, result - scale * chosen_share_, result);
    if (!options_.caps) return result;
    const Value ratio = logits_.x * (1 / options_.softcap);
    return result * (1 - ratio * ratio);
  }

 private:
  Value capped(const Value& x) const {
    if (!options_.caps) return x;
    const Value ratio = x * (1 / options_.softcap);
    // The fast approximation errs far less than the rounding of 16-bit logits has.
    const FastMath fast(is_narrow_);
    return options_.softcap * kiln::tanh(ratio);
  }
  Value by_class(const Value& value) const {
    return options_.weight ? *options_.weight * value : value;
  }
  Value if_counted(const Value& value) const {
    return is_ignored_.defined() ? where(is_ignored_, 0, value) : value;
  }
  Value logsumexp() const { return logits_.highest + logits_.log_sum; }

  Options options_;
  bool is_narrow_;
  Logits logits_;
  /// What each class's negative log-probability is multiplied by, apart from the target class's own
  /// share; and the sum of both. They are undefined where they do not apply.
  Value shares_, chosen_share_, total_share_;
  Value is_chosen_, is_ignored_;
  Value loss_;
};

const std::string declared_options =
    "Value weight, Value divisor, Value z_divisor, Index ignore_index, Scalar smoothing, "
    "Scalar z_loss, Scalar softcap, bool smooths, bool has_z_loss, bool caps";

Results trace_full(Real x, Value target, Optional weight, Optional divisor, Optional z_divisor,
                   Index ignore_index, Scalar smoothing, Scalar z_loss, Scalar softcap,
                   bool smooths, bool has_z_loss, bool caps) {
  return FullLoss(x, target,
                  {weight, divisor, z_divisor, ignore_index, smoothing, z_loss, softcap, smooths,
                   has_z_loss, caps})
      .loss();
}

/// The gradient may overwrite `x`. Such a row can be shared among programs only if none of them has
/// to load its target's element.
Results trace_with_gradient(Value grad, Optional x_at_target, Real x, Value target, Optional weight,
                            Optional divisor, Optional z_divisor, Index ignore_index,
                            Scalar smoothing, Scalar z_loss, Scalar softcap, bool smooths,
                            bool has_z_loss, bool caps) {
  const FullLoss row(x, target,
                     {weight, divisor, z_divisor, ignore_index, smoothing, z_loss, softcap, smooths,
                      has_z_loss, caps},
                     x_at_target);
  return {row.loss(), row.gradient(grad)};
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
const FormulaOf<2> cross_entropy_and_gradient(detail::reducing(
    define_formula("kiln.cross_entropy_and_gradient",
                   "Value grad, Value x_at_target, Value x, Value target, " + declared_options, 2,
                   &trace_with_gradient)));

}  // namespace

const FormulaOf<1> full_cross_entropy(detail::reducing(define_formula(
    "kiln.full_cross_entropy", "Value x, Value target, " + declared_options, 1, &trace_full)));

namespace formulas {

// NOLINTNEXTLINE(performance-unnecessary-value-param): a formula takes its tensors by value.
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
