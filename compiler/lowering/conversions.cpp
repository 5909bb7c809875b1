#include "compiler/lowering/conversions.h"

#include <cmath>

#include "dsl/float_format.h"

namespace mlir::kiln {
namespace {

constexpr int kMantissaBits = 23;
constexpr int kBias = 127;
constexpr uint32_t kInfinity = 0x7f800000;
constexpr uint32_t kMagnitude = 0x7fffffff;

dsl::FloatFormat formatOf(FloatType type) {
  if (type.getWidth() == 16) return dsl::format_of(type.isF16() ? dsl::f16 : dsl::bf16);
  return dsl::format_of(isa<Float8E5M2Type>(type) ? dsl::f8e5m2 : dsl::f8e4m3);
}

}  // namespace

Expr narrowInSoftware(Expr x, FloatType to) {
  const dsl::FloatFormat format = formatOf(to);
  const int dropped = kMantissaBits - format.mantissa_bits;
  const Expr magnitude = x.bits() & kMagnitude;

  // Adding just under half, and one more to an odd result, rounds to nearest even. A carry runs on
  // into the exponent, as it should.
  if (to.isBF16()) {
    const Expr rounded = (x.bits() + 0x7fff + ((x.bits() >> 16) & 1)) >> 16;
    return select(isNan(x), format.nan(), rounded).resize(16);
  }
  const Expr rebiased = magnitude - ((kBias - format.bias()) << kMantissaBits);
  Expr rounded = (rebiased + ((1 << (dropped - 1)) - 1) + ((magnitude >> dropped) & 1)) >> dropped;
  // Added to a float whose last bit is worth the least subnormal, x is rounded by the adder.
  const Expr anchor = x.constant(std::ldexp(1, 1 - format.bias() + dropped));
  rounded = select(abs(x) < std::ldexp(1, 1 - format.bias()),
                   (abs(x) + anchor).bits() - anchor.bits(), rounded);
  rounded = select(rounded < format.overflow(), rounded, format.overflow());
  const Expr sign = (x.bits() >> (32 - to.getWidth())) & format.sign();
  return select(isNan(x), format.nan(), rounded | sign).resize(to.getWidth());
}

Expr widenInSoftware(Expr narrow, FloatType from) {
  const Type f32 = narrow.emitter().getF32Type();
  const Expr bits = narrow.resize(32);
  if (from.isBF16()) return (bits << 16).bitcast(f32);

  const dsl::FloatFormat format = formatOf(from);
  const Expr magnitude = bits & (format.sign() - 1);
  const Expr aligned = magnitude << (kMantissaBits - format.mantissa_bits);
  const Expr normal = aligned + ((kBias - format.bias()) << kMantissaBits);
  // With one more in its exponent a subnormal reads as itself plus the least normal number.
  const Expr subnormal =
      (normal + (1 << kMantissaBits)).bitcast(f32) - std::ldexp(1, 1 - format.bias());
  const Expr finite = select(magnitude < (1 << format.mantissa_bits), subnormal.bits(), normal);
  const Expr special = format.has_infinity ? aligned | kInfinity : bits.constant(kMagnitude);
  const Expr sign = (bits & format.sign()) << (32 - from.getWidth());
  return (select(magnitude > format.largest, special, finite) | sign).bitcast(f32);
}

Pair narrow(const Machine& target, const Pair& values, FloatType to) {
  if (const std::optional<Pair> bits = target.narrow(values, to)) return *bits;
  return {narrowInSoftware(values[0], to), narrowInSoftware(values[1], to)};
}

Pair widen(const Machine& target, const Pair& bits, FloatType from) {
  if (const std::optional<Pair> values = target.widen(bits, from)) return *values;
  return {widenInSoftware(bits[0], from), widenInSoftware(bits[1], from)};
}

}  // namespace mlir::kiln
