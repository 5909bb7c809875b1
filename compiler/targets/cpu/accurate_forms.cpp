#include "compiler/targets/cpu/accurate_forms.h"

#include <numbers>

#include "compiler/lowering/float_forms.h"
#include "compiler/lowering/gaussian_tails.h"

namespace mlir::kiln::cpu {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

/// NaN stays.
Expr clamp(Expr x, double low, double high) { return atMost(select(x < low, low, x), high); }

/// 2^n, from the sum of n, 127 and `kRounder`.
Expr powerOfTwo(Expr biased) { return (biased.bits() << 23).bitcast(biased.getType()); }

/// x 2^n, from the sum of n, 254 and `kRounder`. Two factors reach subnormals and infinity.
Expr scaled(Expr x, Expr biased) {
  const Expr half = biased.bits() >> 1;
  return x * (half << 23).bitcast(x.getType()) *
         ((biased.bits() - half) << 23).bitcast(x.getType());
}

/// exp(x) is 2^n exp(rest). `biased` is the sum of n, `bias` and `kRounder`.
struct Reduced {
  Reduced(Expr x, int bias) : biased(fma(x, log2e, kRounder + bias)), rest(x) {
    const Expr n = biased - (kRounder + bias);
    rest = fma(n, kLn2High - ln2, fma(n, -kLn2High, x));
  }

  Expr biased;
  Expr rest;
};

Expr exp(Expr x) {
  const auto [biased, rest] = Reduced(clamp(x, -104, 89), 254);
  return scaled(fma(rest, growth(rest), 1), biased);
}

/// Up to 0.41 nothing is taken away, as 2 exp(rest) - 1 would cancel there.
Expr expm1(Expr x) {
  const Expr isSmall = abs(x) < 0.41;
  const auto [biased, reduced] = Reduced(clamp(x, -20, 89), 127 - 1);
  const Expr rest = select(isSmall, x, reduced);
  const Expr curve = polynomial(
      rest, {0.5, 0.166666672, 0.0416663066, 0.00833320245, 0.00139509758, 0.000199480666});
  const Expr excess = fma(curve, rest * rest, rest);
  // Half of 2^n is finite for every n.
  const Expr half = powerOfTwo(biased);
  return withSignOf(select(isSmall, excess, fma(excess, half, half - 0.5) * 2), x);
}

Expr exp2(Expr x) {
  const Expr inside = clamp(x, -151, 128);
  const Expr biased = inside + (kRounder + 254);
  const Expr rest = (inside - (biased - (kRounder + 254))) * ln2;
  return scaled(fma(rest, growth(rest), 1), biased);
}

Expr tanh(Expr x) {
  const Expr square = x * x;
  // On [0, 0.625].
  const Expr small = abs(x) * polynomial(square, {1, -0.333332837, 0.133314863, -0.0537431724,
                                                  0.0206497088, -0.00571620278});
  const auto [biased, rest] = Reduced(atMost(abs(x) * 2, 20), 127);
  const Expr large = 1 - 2 / fma(fma(rest, growth(rest), 1), powerOfTwo(biased), 1);
  return withSignOf(select(abs(x) < 0.625, small, large), x);
}

Expr erf(const Machine& machine, Expr x) {
  // On [0, 1].
  const Expr excess = polynomial(x * x, {0.128379166, -0.37612626, 0.112835787, -0.0268533472,
                                         0.0051871622, -0.00079978531, 7.80690316e-05});
  return select(abs(x) < 1, fma(excess, x, x), withSignOf(1 - erfcOfMagnitude(machine, x), x));
}

/// n ln(2) + log(1 + f), for f from -1/4 to 1/2.
Expr logOfParts(Expr n, Expr f) {
  const Expr curve = polynomial(f, {-0.5, 0.333334476, -0.250001937, 0.199911132, -0.166437775,
                                    0.144674718, -0.131863639, 0.105829641, -0.046174977});
  return fma(n, ln2, fma(curve, f * f, f));
}

/// The bits that leave a positive float between 3/4 and 3/2 when they are taken from it.
Expr exponentBits(Expr x) { return (x.bits() - 0x3f400000) & 0xff800000; }

Expr exponentOf(Expr bits, Type type) {
  return bits.emitter().make<arith::SIToFPOp>(type, bits) * 0x1p-23;
}

/// `result` if `x` is positive and finite, and otherwise the logarithm of `x`.
Expr withSpecialLogs(Expr x, Expr result) {
  const Expr special = select(x < 0, NAN, select(equal(x, 0), -HUGE_VAL, x));
  return select((x > 0) & (x < HUGE_VAL), result, special);
}

Expr log(Expr x) {
  const Expr isSubnormal = x < 0x1p-126;
  const Expr normal = select(isSubnormal, x * 0x1p23, x);
  const Expr bits = exponentBits(normal);
  const Expr n = exponentOf(bits, x.getType()) - select(isSubnormal, x.constant(23), 0);
  return withSpecialLogs(x, logOfParts(n, (normal.bits() - bits).bitcast(x.getType()) - 1));
}

/// The sum is rounded only to find its exponent, and is formed again after the scaling.
Expr log1p(Expr x) {
  const Expr bits = exponentBits(x + 1);
  // Four times 2^-n, which is a normal number for every n.
  const Expr scale = (0x40800000 - bits).bitcast(x.getType());
  const Expr f = (x.bits() - bits).bitcast(x.getType()) + fma(scale, 0.25, -1);
  return withSpecialLogs(x + 1, withSignOf(logOfParts(exponentOf(bits, x.getType()), f), x));
}

}  // namespace

std::optional<Expr> buildAccurateForm(const Machine& machine, StringRef function, Expr x) {
  if (x.width() != 32) return std::nullopt;
  if (function == "erf") return erf(machine, x);
  static constexpr std::pair<StringRef, Expr (*)(Expr)> kForms[] = {
      {"exp", exp},   {"exp2", exp2}, {"expm1", expm1},
      {"tanh", tanh}, {"log", log},   {"log1p", log1p}};
  for (const auto& [name, build] : kForms) {
    if (name == function) return build(x);
  }
  return std::nullopt;
}

Expr exp2Normal(Expr x) {
  const Expr inside = clamp(x, -127, 128);
  const Expr n = x.emitter().make<math::FloorOp>(inside);
  // On [0, 1].
  return polynomial(inside - n,
                    {1, 0.693151295, 0.240164593, 0.0557995141, 0.00901748054, 0.00186695252}) *
         powerOfTwo(n + (kRounder + 127));
}

}  // namespace mlir::kiln::cpu
