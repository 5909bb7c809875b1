#include "compiler/lowering/gaussian_tails.h"

#include <numbers>

#include "compiler/lowering/float_forms.h"

namespace mlir::kiln {
namespace {

/// A tail at a >= 0 is exp(-decay a^2) (start (1 - u) + u fit(u)) / (a + 2), where u is
/// a / (a + 2). The error of the reciprocal in u mostly cancels that of the last division.
struct GaussianTail {
  /// It is a power of two.
  double decay;
  /// From here on the tail rounds to 0.
  double end;
  /// This is twice the tail at 0.
  double start;
  /// These minimise the largest relative error up to `end`.
  std::array<double, 9> fit;
};

constexpr GaussianTail kErfc{1,
                             10.1,
                             2,
                             {-0.513511419, 0.972756207, 0.426324785, -0.21788758, -0.113232829,
                              -0.165398628, 0.221636176, -0.0209781546, -0.0255796369}};
constexpr GaussianTail kNdtr{0.5,
                             14.3,
                             1,
                             {0.404223561, -0.19127579, 0.0818072334, 0.124428295, -0.01201782,
                              0.0700861216, -0.0510912314, -0.0792828351, 0.0521050356}};

Expr tailAt(const Machine& machine, const GaussianTail& tail, Expr x) {
  // The factors are scaled against each other, so that only their product can be subnormal.
  constexpr int kBias = 32;
  constexpr double kScale = 0x1p-32;
  const Expr a = atMost(abs(x), tail.end);

  // exp(-decay a^2) is 2^n exp(rest). The square within `rest` is never rounded.
  const Expr decayed = a * tail.decay;
  const Expr biased = fma(decayed * a, -std::numbers::log2e, kRounder + kBias);
  const Expr n = biased - (kRounder + kBias);
  const Expr rest = fma(n, kLn2High - std::numbers::ln2, fma(-decayed, a, n * -kLn2High));

  const Expr inverse = machine.approximate(Approximation::ReciprocalNormal, a + 2);
  const Expr u = a * inverse;
  const Expr fitted =
      fma(polynomial(u, tail.fit, kScale), u, polynomial(u, {tail.start, -tail.start}, kScale));
  const Expr scaledInverse = (inverse.bits() + (biased.bits() << 23)).bitcast(x.getType());
  return fma(fitted * rest, growth(rest), fitted) * scaledInverse;
}

}  // namespace

Expr erfcOfMagnitude(const Machine& machine, Expr x) { return tailAt(machine, kErfc, x); }

std::optional<Expr> buildGaussianTail(const Machine& machine, StringRef function, Expr x) {
  if (function == "erfc" && x.width() == 32) {
    const Expr tail = erfcOfMagnitude(machine, x);
    return select(x < 0, 2 - tail, tail);
  }
  if (function == "normcdf" && x.width() == 32) {
    const Expr tail = tailAt(machine, kNdtr, x);
    return select(x > 0, 1 - tail, tail);
  }
  return std::nullopt;
}

}  // namespace mlir::kiln
