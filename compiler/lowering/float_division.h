// Correctly rounded division of many floats by a few, with one reciprocal for each divisor.
//
// With y the rounded reciprocal of b, q = a * y is close to a / b, the residual b * q - a is exact
// in an `fma`, and q - residual * y then rounds to the right quotient. This is algorithm 1 of
// Brisebarre, Muller and Raina, "Accelerating correctly rounded floating-point division when the
// divisor is known in advance". It needs that nothing underflows, so a rare branch serves tiny
// dividends and extreme divisors. Zeros and infinities, which fill masked-off lanes, do not take
// it.
#pragma once

#include "compiler/dialect/expr.h"

namespace mlir::kiln {

/// Each dividend divided by its divisor; or nothing if too few of them share one.
std::optional<SmallVector<Value>> divideByReciprocals(ArrayRef<Expr> dividends,
                                                      ArrayRef<Expr> divisors);

}  // namespace mlir::kiln
