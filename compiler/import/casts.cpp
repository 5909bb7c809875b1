// Kiln's `cast` between any two dtypes, each rounded once.
//
// Hardware rounds to the narrow floats only from f32. Rounding to nearest twice, first to f32, can
// be wrong: the first step may land exactly on a tie of the second. Rounding the first step *to
// odd* cannot, because an inexact result is odd and a tie is even.
#include "compiler/import/import.h"

namespace mlir::kiln {
namespace {

using dsl::DType;

template <class CastOp, class... Attributes>
Expr convert(Expr x, DType to, Attributes... attributes) {
  const Type type = withElementType(x.getType(), elementTypeOf(x.emitter(), to));
  return x.emitter().make<CastOp>(type, x, attributes...);
}

Expr integerToFloat(Expr x, DType from, DType to) {
  return from.is_signed_integer() ? convert<arith::SIToFPOp>(x, to)
                                  : convert<arith::UIToFPOp>(x, to);
}

Expr doubleToOddFloat(Expr x) {
  const Expr nearest = convert<arith::TruncFOp>(x, dsl::f32);
  const Expr magnitude = abs(convert<arith::ExtFOp>(nearest, dsl::f64));
  const Expr roundedUp = abs(x) < magnitude;
  const Expr inexact = roundedUp | (magnitude < abs(x));
  const Expr towardZero = nearest.bits() - roundedUp.resize(32);
  return (towardZero | inexact.resize(32)).bitcast(x.emitter().getF32Type());
}

/// Rounds a 64-bit integer that a double may not hold to an odd multiple of 2^11, which it does.
Expr keepOdd53Bits(Expr x, DType dtype) {
  const Expr magnitude = dtype.is_signed_integer() ? abs(x) : x;
  const Expr sticky = ((x & 0x7ff) + 0x7ff) & 0x800;
  return select(magnitude < (int64_t{1} << 53), x, (x & ~int64_t{0x7ff}) | sticky);
}

Expr toOddFloat(Expr x, DType from) {
  if (from == dsl::f32) return x;
  if (from == dsl::f64) return doubleToOddFloat(x);
  if (from.size() <= 2) return integerToFloat(x, from, dsl::f32);
  if (from.size() == 8) x = keepOdd53Bits(x, from);
  return doubleToOddFloat(integerToFloat(x, from, dsl::f64));
}

}  // namespace

Expr importCast(Expr x, DType from, DType to) {
  if (from == to) return x;
  if (from.is_float() && from.size() < 4) {
    return importCast(convert<arith::ExtFOp>(x, dsl::f32), dsl::f32, to);
  }
  if (to == dsl::boolean) return ~equal(x, 0);
  if (to.is_integer()) {
    return from.is_float() ? convert<ToIntegerOp>(x, to, to.is_unsigned_integer())
                           : x.resize(to.bits(), from.is_signed_integer());
  }
  if (to.size() < 4) return convert<NarrowOp>(toOddFloat(x, from), to);
  if (!from.is_float()) return integerToFloat(x, from, to);
  return to == dsl::f64 ? convert<arith::ExtFOp>(x, to) : convert<arith::TruncFOp>(x, to);
}

}  // namespace mlir::kiln
