// The pieces that Kiln's own f32 functions are built from.
#pragma once

#include "compiler/dialect/expr.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::kiln {

/// Adding this rounds to an integer, whose low bits are then the float's.
inline constexpr double kRounder = 0x1.8p23;
/// It has so few bits that its product with an exponent is exact.
inline constexpr double kLn2High = 0.693359375;

/// The coefficients go from the constant term up. They are all multiplied by `scale`.
inline Expr polynomial(Expr x, ArrayRef<double> coefficients, double scale = 1) {
  Expr sum = x.constant(coefficients.back() * scale);
  for (const double c : llvm::reverse(coefficients.drop_back())) sum = fma(sum, x, c * scale);
  return sum;
}

/// (exp(r) - 1) / r, for |r| up to ln(2) / 2.
inline Expr growth(Expr r) {
  return polynomial(r, {1, 0.49999994, 0.166665211, 0.0416682661, 0.0083686756, 0.0013820742});
}

/// NaN stays.
inline Expr atMost(Expr x, double high) { return select(x > high, high, x); }

inline Expr withSignOf(Expr magnitude, Expr sign) {
  return sign.emitter().make<math::CopySignOp>(magnitude, sign);
}

}  // namespace mlir::kiln
