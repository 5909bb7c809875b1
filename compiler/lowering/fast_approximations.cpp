// Coefficients that are not Taylor's are fits on the stated range, for relative error or at
// Chebyshev's nodes.
#include "compiler/lowering/fast_approximations.h"

#include <numbers>

#include "compiler/lowering/float_forms.h"

namespace mlir::kiln {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;
using std::numbers::pi;

/// log(1 + x) for |x| below `kNearOne`, where the instruction's absolute error is too large.
constexpr double kNearOne = 0.0625;
Expr log1pNearZero(Expr x) { return x * polynomial(x, {1, -1. / 2, 1. / 3, -1. / 4}); }

/// Up to this magnitude, three floats hold enough of pi to reduce an angle.
constexpr double kLargestAngle = 0x1p16;

/// `angle - turns * period`, for a period of `share` times pi.
Expr reduceAngle(Expr angle, Expr turns, double share) {
  for (const double part : {0x1.921fb6p+1, -0x1.777a5cp-24, -0x1.ee59dap-49})
    angle = fma(turns, -part * share, angle);
  return angle;
}

}  // namespace

std::optional<Expr> FastApproximations::build(StringRef function, ArrayRef<Expr> operands) const {
  const Expr x = operands[0];
  if (function == "divide") return target_.approximate(Approximation::Divide, operands);
  if (function == "sqrt") return target_.approximate(Approximation::Sqrt, x);
  if (function == "rsqrt") return target_.approximate(Approximation::Rsqrt, x);
  if (function == "exp2") return target_.approximate(Approximation::Exp2, x);
  if (function == "exp") return exp(x);
  if (function == "expm1") return expm1(x);
  if (function == "log") return log2(x) * ln2;
  if (function == "log2") return log2(x);
  if (function == "log10") return log2(x) * (ln2 / std::numbers::ln10);
  if (function == "log1p") return log1p(x);
  if (function == "pow") return pow(x, operands[1]);
  if (function == "sin" || function == "cos") return sinOrCos(x, function == "cos");
  if (function == "tan") return tan(x);
  if (function == "sinh" || function == "cosh") return sinhOrCosh(x, function == "cosh");
  if (function == "asin" || function == "acos") return asinOrAcos(x, function == "acos");
  if (function == "atan2") return atan2(x, operands[1]);
  if (function == "asinh") return asinh(x);
  if (function == "acosh") return acosh(x);
  if (function == "atanh") return atanh(x);
  if (function == "tanh") return tanh(x);
  if (function == "erf") return erf(x);
  if (function == "erfc") return erfc(x);
  if (function == "sigmoid") return sigmoid(x);
  return std::nullopt;
}

Expr FastApproximations::unlessRare(Expr usual, Expr approximation, StringRef function,
                                    ArrayRef<Expr> operands) const {
  return kiln::unlessRare(usual, approximation, [&] { return target_.call(function, operands); });
}

/// The square of a root that is never subnormal itself: one instruction for the subnormal results.
Expr FastApproximations::exp(Expr x) const {
  const Expr root = exp2Normal(x * (log2e / 2));
  return root * root;
}

Expr FastApproximations::expm1(Expr x) const {
  return select(abs(x) < 0.125, x * polynomial(x, {1, 1. / 2, 1. / 6, 1. / 24}),
                exp2Normal(x * log2e) - 1);
}

Expr FastApproximations::log2(Expr x) const {
  const Expr offset = x - 1;
  return select(abs(offset) < kNearOne, log1pNearZero(offset) * log2e,
                target_.approximate(Approximation::Log2, x));
}

Expr FastApproximations::log1p(Expr x) const {
  return select(abs(x) < kNearOne, log1pNearZero(x),
                target_.approximate(Approximation::Log2Normal, x + 1) * ln2);
}

Expr FastApproximations::pow(Expr base, Expr exponent) const {
  // The logarithm's error grows with the power of two. A base that is not positive and finite makes
  // that NaN or infinite, and so takes the branch too.
  const Expr power = exponent * log2(base);
  return unlessRare(abs(power) < 16, exp2Normal(power), "pow", {base, exponent});
}

Expr FastApproximations::sinOrCos(Expr x, bool isCos) const {
  // Take away the nearest zero of the function, a multiple of pi.
  const Expr magnitude = abs(x);
  const Expr shifted = isCos ? fma(magnitude, std::numbers::inv_pi, 0.5) + kRounder
                             : fma(magnitude, std::numbers::inv_pi, kRounder);
  const Expr turns = isCos ? shifted - kRounder - 0.5 : shifted - kRounder;
  const Expr rest = reduceAngle(magnitude, turns, 1);

  // sin on [-1.6, 1.6].
  const Expr sine =
      rest * polynomial(rest * rest, {0.999998905, -0.166654203, 0.00831023611, -0.000184374551});
  Expr sign = shifted.bits() << 31;
  if (!isCos) sign = sign ^ (x.bits() & 0x80000000);
  return unlessRare(magnitude < kLargestAngle, (sine.bits() ^ sign).bitcast(x.getType()),
                    isCos ? "cos" : "sin", x);
}

Expr FastApproximations::tan(Expr x) const {
  const Expr shifted = fma(abs(x), 2 * std::numbers::inv_pi, kRounder);
  const Expr rest = reduceAngle(abs(x), shifted - kRounder, 0.5);
  // A Padé approximant on [-0.8, 0.8]. After an odd number of right angles it is turned over.
  const Expr odd = rest * polynomial(rest * rest, {1, -2. / 21});
  const Expr even = polynomial(rest * rest, {1, -3. / 7, 1. / 105});
  const Expr isTurned = (shifted.bits() & 1) > 0;
  const Expr ratio = select(isTurned, -even, odd) * reciprocal(select(isTurned, odd, even));
  return unlessRare(abs(x) < kLargestAngle,
                    (ratio.bits() ^ (x.bits() & 0x80000000)).bitcast(x.getType()), "tan", x);
}

/// Beyond 1/2, acos(x) is twice the arcsine of the root of (1 - x) / 2.
Expr FastApproximations::asinOrAcos(Expr x, bool isAcos) const {
  const Expr isFar = abs(x) > 0.5;
  const Expr square = select(isFar, fma(abs(x), -0.5, 0.5), x * x);
  const Expr sine =
      withSignOf(select(isFar, target_.approximate(Approximation::Sqrt, square), x), x);
  // asin on [0, 0.5].
  const Expr angle =
      sine * polynomial(square, {0.999998613, 0.166843222, 0.0715808218, 0.0648075913});
  if (!isAcos) return select(isFar, fma(angle, -2, withSignOf(x.constant(pi / 2), x)), angle);
  return select(isFar, fma(angle, 2, select(x < 0, x.constant(pi), 0)), pi / 2 - angle);
}

Expr FastApproximations::atan2(Expr y, Expr x) const {
  const Expr isSteep = abs(y) > abs(x);
  const Expr quotient = target_.approximate(
      Approximation::Divide, {select(isSteep, abs(x), abs(y)), select(isSteep, abs(y), abs(x))});
  // Two zeros or two infinities have no quotient.
  const Expr slope = select(equal(abs(x), abs(y)), select(equal(x, 0), x.constant(0), 1), quotient);
  // atan on [0, 1].
  const Expr octant =
      slope * polynomial(slope * slope, {0.999994835, -0.33295711, 0.19534659, -0.120448585,
                                         0.0565899852, -0.0131303821});
  const Expr quadrant = select(isSteep, pi / 2 - octant, octant);
  return withSignOf(select(x.bits() > 0x7fffffff, pi - quadrant, quadrant), y);
}

Expr FastApproximations::sinhOrCosh(Expr x, bool isCosh) const {
  // Half of exp(|x|), which is finite wherever the result is.
  const Expr half = exp2Normal(fma(abs(x), log2e, -1));
  const Expr large = fma(reciprocal(half), isCosh ? 0.25 : -0.25, half);
  if (isCosh) return large;
  return select(abs(x) < 0.25, x * polynomial(x * x, {1, 1. / 6, 1. / 120}), withSignOf(large, x));
}

/// From 2^12 on, the root is as large as `x`, whose square may overflow.
Expr FastApproximations::asinh(Expr x) const {
  const Expr root =
      select(abs(x) < 0x1p12, target_.approximate(Approximation::Sqrt, fma(x, x, 1)), abs(x));
  const Expr mean = fma(abs(x), 0.5, root * 0.5);
  const Expr large = fma(target_.approximate(Approximation::Log2Normal, mean), ln2, ln2);
  return select(abs(x) < 0.125, x * polynomial(x * x, {1, -1. / 6, 3. / 40}), withSignOf(large, x));
}

Expr FastApproximations::acosh(Expr x) const {
  // A negative argument must not have a root.
  const Expr excess = x - 1;
  const Expr root = target_.approximate(Approximation::Sqrt, excess * (abs(x) + 1));
  const Expr isHuge = x > 0x1p12;
  return log1p(select(isHuge, excess, excess + root)) + select(isHuge, x.constant(ln2), 0);
}

Expr FastApproximations::atanh(Expr x) const {
  const auto log2 = [&](Expr y) { return target_.approximate(Approximation::Log2Normal, y); };
  const Expr large = (log2(abs(x) + 1) - log2(1 - abs(x))) * (ln2 / 2);
  return select(abs(x) < 0.125, x * polynomial(x * x, {1, 1. / 3, 1. / 5}), withSignOf(large, x));
}

Expr FastApproximations::tanh(Expr x) const {
  const Expr large = fma(reciprocal(exp2Normal(x * (2 * log2e)) + 1), -2, 1);
  return select(abs(x) < 0.125, x * polynomial(x * x, {1, -1. / 3, 2. / 15}), large);
}

/// exp(-x^2) times a fit of what remains on [0, 10.1], beyond which the result is 0. The fit is
/// exact at 0.5316, where the terms of GELU's derivative cancel.
Expr FastApproximations::erfcOfMagnitude(Expr x) const {
  const Expr t = reciprocal(fma(abs(x), 0.53125, 1));
  const Expr scaled =
      t * polynomial(t, {0.298661746, 0.31585624, 0.167628555, 0.400523866, -0.182706674});
  const Expr root = exp2Normal(x * x * (-log2e / 2));
  return scaled * root * root;
}

Expr FastApproximations::erf(Expr x) const {
  // erf on [0, 0.5].
  const Expr small = x * polynomial(x * x, {1.12836676, -0.375239089, 0.103267304});
  return select(abs(x) < 0.5, small, withSignOf(1 - erfcOfMagnitude(x), x));
}

Expr FastApproximations::erfc(Expr x) const {
  const Expr tail = erfcOfMagnitude(x);
  return select(x < 0, 2 - tail, tail);
}

Expr FastApproximations::sigmoid(Expr x) const {
  // s / (s + s exp(-x)) with s = 2^-32, so that the sum stays finite while the result is above 0.
  return reciprocal(exp2Normal(fma(x, -log2e, -32)) + 0x1p-32) * 0x1p-32;
}

/// 2^32 exp(-|x|), which is never subnormal: 2^fraction, times a power of two made from its bits.
Expr FastApproximations::scaledDecay(Expr x) const {
  constexpr double kBiasedRounder = kRounder + 127 + 32;
  constexpr auto kLog2eHigh = static_cast<float>(log2e);
  const Expr magnitude = select(abs(x) > 105, 105, abs(x));
  const Expr shifted = fma(magnitude, -log2e, kBiasedRounder);
  const Expr fraction =
      fma(magnitude, kLog2eHigh - log2e, fma(magnitude, -kLog2eHigh, kBiasedRounder - shifted));
  return exp2Normal(fraction) * (shifted.bits() << 23).bitcast(x.getType());
}

Expr FastApproximations::accurateSigmoid(Expr x) const {
  if (x.width() != 32) {
    const Expr small = target_.call("exp", -abs(x));
    return select(x < 0, small, 1) / (small + 1);
  }
  const Expr small = scaledDecay(x);
  const Expr numerator = select(x < 0, small, 0x1p32);
  const Expr denominator = small + 0x1p32;
  // A denominator so far from any limit needs none of a division's special cases, only one
  // refinement.
  const Expr inverse = reciprocal(denominator);
  const Expr estimate = numerator * inverse;
  return fma(fma(-denominator, estimate, numerator), inverse, estimate);
}

}  // namespace mlir::kiln
