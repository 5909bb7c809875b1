#pragma once

#include "compiler/targets/machine.h"

namespace mlir::kiln {

/// f32 functions built from a target's approximate instructions. All but `accurateSigmoid` are good
/// to 2^-14 or better, which is enough for a 16-bit result. They keep NaN, infinities, signed zeros
/// and subnormals, as bf16 has f32's range.
class FastApproximations {
 public:
  explicit FastApproximations(const Machine& target) : target_(target) {}

  /// The fast approximation of a function by its name in C, if it has one.
  std::optional<Expr> build(StringRef function, ArrayRef<Expr> operands) const;

  /// Good to a few ULP, in f32 or f64.
  Expr accurateSigmoid(Expr x) const;

 private:
  Expr exp(Expr x) const;
  Expr expm1(Expr x) const;
  Expr log2(Expr x) const;
  Expr log1p(Expr x) const;
  Expr pow(Expr base, Expr exponent) const;
  Expr sinOrCos(Expr x, bool isCos) const;
  Expr tan(Expr x) const;
  Expr asinOrAcos(Expr x, bool isAcos) const;
  Expr atan2(Expr y, Expr x) const;
  Expr sinhOrCosh(Expr x, bool isCosh) const;
  Expr asinh(Expr x) const;
  Expr acosh(Expr x) const;
  Expr atanh(Expr x) const;
  Expr tanh(Expr x) const;
  Expr erf(Expr x) const;
  Expr erfc(Expr x) const;
  Expr erfcOfMagnitude(Expr x) const;
  Expr sigmoid(Expr x) const;
  Expr scaledDecay(Expr x) const;

  Expr reciprocal(Expr x) const { return target_.approximate(Approximation::ReciprocalNormal, x); }
  Expr exp2Normal(Expr x) const { return target_.approximate(Approximation::Exp2Normal, x); }
  /// The fast approximation where `usual` holds, and the accurate function, in a branch, elsewhere.
  Expr unlessRare(Expr usual, Expr approximation, StringRef function,
                  ArrayRef<Expr> operands) const;

  const Machine& target_;
};

}  // namespace mlir::kiln
