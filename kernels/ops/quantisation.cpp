// Dynamic quantisation to fp8 and i8, alone and after the operators that usually precede it.
#include <kiln/tolerance.h>

#include <limits>

#include "kernels/ops/adapter.h"

namespace kiln::ops {

using math::Real;

KILN_FORMULA_N(2, quantise, Real x, int group, DType dtype) {
  require(dtype.is_fp8() || dtype == i8, "dtype must be f8e4m3, f8e5m2 or i8");
  require(group >= 0, "group must be positive, or 0 for whole rows");
  auto largest = group == 0 ? kiln::max(abs(x)) : kiln::max(abs(x), Groups{group});
  // Zeros get the least normal scale, and so stay zeros.
  auto scale = round_to(
      maximum(largest / testing::largest_finite(dtype), std::numeric_limits<float>::min()), f32);
  return {dtype == i8 ? cast(round(x / scale), i8) : round_to(x / scale, dtype), scale};
}
KILN_DEFAULTS(quantise, 0, f8e4m3);

// Both round midway as the operators do by themselves, and quantise what those would store.
KILN_FORMULA_N(3, add_rms_norm_quantise, Real x, Real residual, const std::optional<Value>& weight,
               Scalar eps, int group, DType dtype) {
  auto [y, total] = formulas::add_rms_norm(x, residual, weight, nullptr, eps);
  auto [quantised, scale] = quantise(y, group, dtype);
  return {quantised, scale, total};
}
KILN_DEFAULTS(add_rms_norm_quantise, nullptr, 1e-6, 0, f8e4m3);

KILN_FORMULA_N(2, silu_mul_quantise, Real gate, Real up, int group, DType dtype) {
  auto [quantised, scale] =
      quantise(round_to(silu_mul(gate, up), storage_dtype(gate)), group, dtype);
  return {quantised, scale};
}
KILN_DEFAULTS(silu_mul_quantise, 0, f8e4m3);

namespace {

/// Its arguments are (x, split, group, dtype).
Adapter adapt_quantisation(std::span<const Argument> arguments) {
  const Expect expect{"silu_and_mul_quantise"};
  return {.expect = expect,
          .formula = silu_mul_quantise,
          .inputs = {pairs_in(expect, tensor_of(arguments[0]), arguments[1])},
          .outputs = Few<View>(2),
          .further = {arguments[2], arguments[3]}};
}

std::string quantisation_subscripts(std::span<const Argument> arguments) {
  const Shape shape = tensor_of(arguments[0]).shape();
  const std::string rows = broadcast_subscripts({&shape, 1})[0].substr(0, shape.rank() - 1);
  const std::int64_t group = integer_of(arguments[2]);
  const std::int64_t unit = std::max<std::int64_t>(group, 1);
  return fmt::format("{0}{1}Z->{0}{2}Z,{0}{3}", rows, 2 * unit, unit, group == 0 ? '.' : 'Z');
}

const RegisteredOperator silu_and_mul_quantise_operator([] {
  return adapted({.name = "silu_and_mul_quantise",
                  .parameters = parameters_of<Ptr, Split, int, DType>(
                      "Ptr x, Split split, int group, DType dtype"),
                  .defaults = {Split::halves, 0, f8e4m3},
                  .num_outputs = 2,
                  .subscripts = quantisation_subscripts},
                 adapt_quantisation);
});

}  // namespace

std::array<Tensor, 2> silu_and_mul_quantise(const Tensor& x, Split split, int group, DType dtype) {
  const std::array<Argument, 4> all{x, split, group, dtype};
  return detail::as_outputs<2>(adapt_quantisation(all).run({all}));
}

}  // namespace kiln::ops
