#include "kernels/ops/adapter.h"

namespace kiln::ops {
namespace formulas {

KILN_ELEMENTWISE(dropout, math::Real x, Scalar p, Index seed,
                 const std::optional<Value>& seed_offset) {
  const Value bits = randint_like(x, seed_offset ? seed + cast(*seed_offset, i64) : Value(seed));
  return where(bits >= cast(p * 0x1p32 + 0.5, i64), x * (1 / (1 - p)), 0);
}
KILN_DEFAULTS(dropout, nullptr);
KILN_ANNOTATE(dropout, check, [](std::span<const Argument> arguments) -> std::string {
  const Number p = arguments[1].number;
  if (p.to_double() >= 0 && p.to_double() <= 1) return "";
  return "'p' must be from 0 to 1, but is " + p.to_string();
});

}  // namespace formulas

namespace {

/// A call's arguments, which it checks.
struct DropoutCall {
  DropoutCall(const Tensor& x, double p, const std::optional<Tensor>& seed_tensor,
              std::int64_t seed)
      : x(x), p(p), seed_tensor(seed_tensor), seed(seed) {
    expect.floats("x", x);
    if (seed_tensor) expect.on_device_of(x, "seed", *seed_tensor);
    if (seed_tensor && (seed_tensor->numel() != 1 || seed_tensor->dtype() != i64))
      expect.fail("seed", "must be a tensor with one i64 element");
    if (seed_tensor) this->seed_tensor = seed_tensor->squeeze();
  }

  Tensor run(bool in_place = false) const {
    return formulas::dropout.into(in_place ? x : empty_in_layout(x))(x, p, seed, seed_tensor);
  }

  Adapter adapter() const {
    return {.expect = expect,
            .formula = formulas::dropout,
            .inputs = {View{}, View{.is_unused = true}},
            .further = {p, seed, seed_tensor}};
  }

  Expect expect{"dropout"};
  const Tensor& x;
  double p;
  std::optional<Tensor> seed_tensor;
  std::int64_t seed;
};

/// Its arguments are (x, p, training, seed). The first backward is the same call on the gradient.
DropoutCall read(const OperatorCall& call) {
  const auto arguments = call.arguments.last(4);
  const double p = integer_of(arguments[2]) != 0 ? arguments[1].number.to_double() : 0;
  if (arguments[3].tensor == nullptr && p != 0)
    Expect{"dropout"}.fail("seed", "is needed in training, unless p is 0");
  const bool has_gradient = call.order == 1 && call.arguments[0].tensor != nullptr;
  return {tensor_of(has_gradient ? call.arguments[0] : arguments[0]), p, optional_of(arguments[3]),
          0};
}

std::vector<Tensor> run_dropout(const OperatorCall& call) {
  const DropoutCall checked = read(call);
  if (call.order < 2 && call.arguments[0].tensor != nullptr) return {checked.run(call.in_place)};
  return checked.adapter().run(call);
}

std::uint64_t dropout_reached(const OperatorCall& call) {
  return read(call).adapter().reached(call);
}

/// A part of the tensor would count its elements from 0 again, and so repeat the mask.
std::string dropout_subscripts(std::span<const Argument> arguments) {
  const Shape shape = tensor_of(arguments[0]).shape();
  const std::string x =
      subscripts_with_whole(shape, 0, integer_of(arguments[2]) != 0 ? shape.rank() : 0);
  return x + ",->" + x;
}

constexpr std::uint64_t only_the_seed = 0b10;

const RegisteredOperator dropout_operator([] {
  return Operator{.name = "dropout",
                  .parameters = parameters_of<Ptr, Scalar, bool, Ptr>(
                      "Ptr x, Scalar p, bool training, Ptr seed"),
                  .defaults = {0.5, true, nullptr},
                  .run = run_dropout,
                  .subscripts = dropout_subscripts,
                  .has_in_place = true,
                  .roles = {{"seed", Operator::Role::seed}},
                  .reached = dropout_reached,
                  .reads = [](const OperatorCall&) { return only_the_seed; }};
});

}  // namespace

Tensor dropout(const Tensor& x, double p, std::int64_t seed) {
  return DropoutCall(x, p, std::nullopt, seed).run();
}
Tensor dropout(const Tensor& x, double p, const Tensor& seed) {
  return DropoutCall(x, p, seed, 0).run();
}

}  // namespace kiln::ops
