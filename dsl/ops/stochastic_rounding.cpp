// A magnitude is rounded up where the random bits, as a fraction of 2^32, are below the part of a
// step that would be dropped. So the bias is below 2^-32 of a step.
#include <kiln/maths.h>
#include <kiln/random.h>

#include <cmath>

#include "dsl/formula/rows.h"
#include "dsl/ops/float_fields.h"
#include "dsl/ops/real_function.h"

namespace kiln {
namespace {

/// A bf16 is the upper half of an f32, into which the lower half may carry.
Value to_bf16(const Value& x, const Value& bits) {
  return where(isnan(x), x, bitcast((bitcast(x, u32) + (~bits >> 16)) & 0xffff0000, f32));
}

Value to_any(const Value& x, DType dtype, const Value& bits) {
  const FloatFields fields(x.dtype());
  const FloatFields narrow(dtype);
  const Value step =
      maximum(fields.binade(x), narrow.least_normal()) * std::ldexp(1.0, -narrow.mantissa_bits);
  // Negating the exponent gives the reciprocal of a power of two.
  const std::int64_t twice_one = std::int64_t{2 * fields.bias} << fields.mantissa_bits;
  const Value steps = abs(x) * bitcast(twice_one - bitcast(step, fields.integer), x.dtype());
  const Value below = floor(steps);
  const Value chosen = where(bits < cast((steps - below) * 0x1p32, u32), below + 1, below);
  return where(isfinite(x), copysign(chosen * step, x), x);
}

}  // namespace

// A value of a group or of a row takes the bits of its first element.
Value detail::shared_bits(const Operand& x, const Operand& seed) {
  const Operand index(element_index(x), seed.location);
  const Tracer& tracer = Tracer::current(x.location);
  const std::int64_t span = x.is_literal || !tracer.has_used_rows ? 1 : tracer.span(x.value);
  if (span == 1 || span == constant_span) return random_bits(seed, index);
  return random_bits(seed, {reduce_span(Op::row_min, index, span), seed.location});
}

Value detail::round_stochastic(const Operand& x, DType dtype, const Value& bits) {
  const RealFunction f("round_stochastic", {x});
  if (!dtype.is_float()) f.check().fail("it rounds to a float, not to {}", dtype);
  if (dtype.size() >= f[0].dtype().size() || f.check().tracer().ignores_rounding)
    return round_to(f.finish(f[0]), dtype, x.location);
  const Value rounded =
      dtype == bf16 && !f.is_double() ? to_bf16(f[0], bits) : to_any(f[0], dtype, bits);
  const auto unchanged = [](const Value& gradient, const Value&) { return std::vector{gradient}; };
  return round_to(f.finish(rounded, unchanged), dtype, x.location);
}

}  // namespace kiln
