#include <cmath>

#include "kernels/ops/tape.h"

namespace kiln::ops {
namespace {

constexpr int block_size = 2048;

/// Element i is kept if word i % 4 of `randint4x(seed, i / 4)` reaches the threshold.
void trace_dropout(Ptr x, Ptr y, Ptr seed_tensor, Index seed, Index n, Index threshold,
                   Scalar scale) {
  const Value offsets = program_id(0) * block_size + arange(0, block_size);
  const auto [a, b, c, d] = randint4x(seed_tensor.present() ? load(seed_tensor) : Value(seed),
                                      program_id(0) * (block_size / 4) + arange(0, block_size / 4));
  const Value is_kept = reshape(join(join(a, c), join(b, d)), {block_size}) >= threshold;
  store(y + offsets, where(is_kept, load(x + offsets, offsets < n) * scale, 0), offsets < n);
}

const KernelOf drop(
    "kiln.dropout",
    "Ptr x, Ptr y, Ptr seed_tensor, Index seed, Index n, Index threshold, Scalar scale",
    &trace_dropout);

Tensor run_dropout(const Tensor& x, double p, const std::optional<Tensor>& seed_tensor,
                   std::int64_t seed, bool in_place = false) {
  const Expect expect{"dropout"};
  expect.floats("x", x);
  if (std::isnan(p) || p < 0 || p > 1)
    expect.fail("p", "must be from 0 to 1, but is " + Number(p).to_string());
  if (seed_tensor) expect.on_device_of(x, "seed", *seed_tensor);
  if (seed_tensor && (seed_tensor->numel() != 1 || seed_tensor->dtype() != i64))
    expect.fail("seed", "must be one i64");
  const bool is_direct = in_place && x.is_contiguous();
  Tensor y = is_direct ? x : Tensor::empty_like(x);
  drop[cdiv(x.numel(), block_size)](contiguous(x), y, seed_tensor, seed, x.numel(),
                                    std::llround(std::ldexp(p, 32)), p == 1 ? 0 : 1 / (1 - p));
  return in_place && !is_direct ? x.assign(y) : y;
}

/// Its arguments are (x, p, training, seed).
std::vector<Tensor> run(const OperatorCall& call) {
  const auto own = call.arguments.last(4);
  const double p = integer_of(own[2]) != 0 ? own[1].number.to_double() : 0;
  if (own[3].tensor == nullptr && p != 0) Expect{"dropout"}.fail("seed", "is needed");
  const auto apply = [&](const Tensor& x) {
    return run_dropout(x, p, optional_of(own[3]), 0, call.in_place);
  };
  if (call.order < 2) return {apply(tensor_of(call.arguments[0]))};
  const auto composed = [&](auto tensors) {
    const Tensor& x = tensors[0]->tensor();
    return std::vector{
        *tensors[0] *
        taped::constant(*tensors[0], apply(Tensor::full(x.shape(), 1, x.dtype(), x.device())))};
  };
  return differentiate(composed, {.tensors = 2}, call);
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
                  .roles = {{"seed", Operator::Role::seed}}};
});

}  // namespace

Tensor dropout(const Tensor& x, double p, std::int64_t seed) {
  return run_dropout(x, p, std::nullopt, seed);
}
Tensor dropout(const Tensor& x, double p, const Tensor& seed) { return run_dropout(x, p, seed, 0); }

}  // namespace kiln::ops
