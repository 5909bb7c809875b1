#include <cmath>

#include "kernels/ops/adapter.h"

namespace kiln::ops {
namespace {

constexpr int block_size = 2048;

/// Element i is kept if word i % 4 of `randint4x(seed, i / 4)` reaches the threshold. Without
/// `x`, it stores that mask.
void trace_dropout(Ptr x, Ptr y, Ptr seed_tensor, Index seed, Index n, Index threshold,
                   Scalar scale) {
  const Value offsets = program_id(0) * block_size + arange(0, block_size);
  const auto [a, b, c, d] = randint4x(seed_tensor.present() ? load(seed_tensor) : Value(seed),
                                      program_id(0) * (block_size / 4) + arange(0, block_size / 4));
  const Value is_kept = reshape(join(join(a, c), join(b, d)), {block_size}) >= threshold;
  store(y + offsets,
        x.present() ? where(is_kept, load(x + offsets, offsets < n) * scale, 0) : is_kept,
        offsets < n);
}

const KernelOf drop(
    "kiln.dropout",
    "Ptr x, Ptr y, Ptr seed_tensor, Index seed, Index n, Index threshold, Scalar scale",
    &trace_dropout);

// The dot keeps it out of lists of formulas.
const Elementwise apply_mask(define_formula(
    "kiln.apply_mask", "Value x, Value is_kept, Scalar scale", 1,
    +[](Value x, Value is_kept, Scalar scale) -> Results { return where(is_kept, x * scale, 0); }));

/// A call's arguments, which it checks.
struct DropoutCall {
  DropoutCall(const Tensor& x, double p, const std::optional<Tensor>& seed_tensor,
              std::int64_t seed)
      : x(x), p(p), seed_tensor(seed_tensor), seed(seed) {
    expect.floats("x", x);
    if (std::isnan(p) || p < 0 || p > 1)
      expect.fail("p", "must be from 0 to 1, but is " + Number(p).to_string());
    if (seed_tensor) expect.on_device_of(x, "seed", *seed_tensor);
    if (seed_tensor && (seed_tensor->numel() != 1 || seed_tensor->dtype() != i64))
      expect.fail("seed", "must be one i64");
  }

  double scale() const { return p == 1 ? 0 : 1 / (1 - p); }

  void launch(const std::optional<Tensor>& from, const Tensor& to) const {
    drop[cdiv(x.numel(), block_size)](from, to, seed_tensor, seed, x.numel(),
                                      std::llround(std::ldexp(p, 32)), scale());
  }

  Tensor mask() const {
    Tensor is_kept = Tensor::empty(x.shape(), boolean, x.device());
    launch(std::nullopt, is_kept);
    return is_kept;
  }

  /// The mask is in row-major order, so any other layout takes it from memory.
  Tensor run(bool in_place = false) const {
    Tensor y = in_place ? x : empty_in_layout(x);
    if (!x.is_contiguous()) return apply_mask.into(y)(x, mask(), scale());
    launch(x, y);
    return y;
  }

  Adapter adapter(const Tensor& is_kept) const {
    return {.expect = expect,
            .formula = apply_mask,
            .inputs = {View{}, View{.is_unused = true}},
            .further = {is_kept, scale()}};
  }

  Expect expect{"dropout"};
  const Tensor& x;
  double p;
  std::optional<Tensor> seed_tensor;
  std::int64_t seed;
};

/// Its arguments are (x, p, training, seed). The first backward is the same call on the gradient.
DropoutCall read(const OperatorCall& call) {
  const auto own = call.arguments.last(4);
  const double p = integer_of(own[2]) != 0 ? own[1].number.to_double() : 0;
  if (own[3].tensor == nullptr && p != 0) Expect{"dropout"}.fail("seed", "is needed");
  const bool has_gradient = call.order == 1 && call.arguments[0].tensor != nullptr;
  return {tensor_of(has_gradient ? call.arguments[0] : own[0]), p, optional_of(own[3]), 0};
}

std::vector<Tensor> run(const OperatorCall& call) {
  const DropoutCall checked = read(call);
  if (call.order < 2 && call.arguments[0].tensor != nullptr) return {checked.run(call.in_place)};
  return checked.adapter(checked.mask()).run(call);
}

std::uint64_t reached(const OperatorCall& call) {
  return read(call).adapter(Tensor::empty({}, boolean, Device::meta())).reached(call);
}

/// A part of the tensor would count its elements from 0 again, and so repeat the mask.
std::string subscripts(std::span<const Argument> arguments) {
  const Shape shape = tensor_of(arguments[0]).shape();
  const std::string x =
      subscripts_with_whole(shape, 0, integer_of(arguments[2]) != 0 ? shape.rank() : 0);
  return x + ",->" + x;
}

const RegisteredOperator dropout_operator([] {
  return Operator{.name = "dropout",
                  .parameters = parameters_of<Ptr, Scalar, bool, Ptr>(
                      "Ptr x, Scalar p, bool training, Ptr seed"),
                  .defaults = {0.5, true, nullptr},
                  .run = run,
                  .subscripts = subscripts,
                  .has_in_place = true,
                  .roles = {{"seed", Operator::Role::seed}},
                  .reached = reached};
});

}  // namespace

Tensor dropout(const Tensor& x, double p, std::int64_t seed) {
  return DropoutCall(x, p, std::nullopt, seed).run();
}
Tensor dropout(const Tensor& x, double p, const Tensor& seed) {
  return DropoutCall(x, p, seed, 0).run();
}

}  // namespace kiln::ops
