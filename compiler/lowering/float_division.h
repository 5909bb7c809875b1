// Correctly rounded division of many floats by a few, with one reciprocal for each divisor.
//
// With y the rounded reciprocal of b, q = a * y is close to a / b, the residual b * q - a is exact
// in an `fma`, and q - residual * y then rounds to the right quotient. This is algorithm 1 of
// Brisebarre, Muller and Raina, "Accelerating correctly rounded floating-point division when the
// divisor is known in advance". It needs that nothing underflows or
// overflows, so a rare branch serves extreme operands. The zeros and infinities that fill
// masked-off lanes do not take it.
#pragma once

#include "compiler/dialect/expr.h"

namespace mlir::kiln {

/// Divides each of a thread's dividends of `op` by its divisor. It returns nothing if too few of
/// them share a divisor.
std::optional<SmallVector<Value>> divideByReciprocals(arith::DivFOp op, ArrayRef<Expr> dividends,
                                                      ArrayRef<Expr> divisors);

}  // namespace mlir::kiln
