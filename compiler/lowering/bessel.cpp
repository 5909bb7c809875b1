#include "compiler/lowering/bessel.h"

#include <numbers>

#include "compiler/lowering/float_forms.h"

namespace mlir::kiln {
namespace {

/// Hankel's P(x) and x Q(x) for each order, as polynomials in 64 / x^2. They interpolate values of
/// 50 digits at Chebyshev's nodes.
using Series = std::array<double, 13>;
constexpr std::array<Series, 2> kP{
    {{1.0, -0.0010986328124985556, 2.738088361130017e-05, -2.183917728558513e-06,
      3.620184781129259e-07, -1.0229475399421496e-07, 4.339314718568921e-08,
      -2.4185615179408813e-08, 1.4845549354895297e-08, -8.31251965044764e-09, 3.589369421372812e-09,
      -1.0029066979633945e-09, 1.3219700423350835e-10},
     {1.0, 0.001831054687498473, -3.520399323335166e-05, 2.5809939131965017e-06,
      -4.102893385438351e-07, 1.1307073738668152e-07, -4.719167778074151e-08,
      2.6030250382020736e-08, -1.5879522872690333e-08, 8.860855361799285e-09,
      -3.818735305533677e-09, 1.0657770307911482e-09, -1.4038395089577798e-10}}};
constexpr std::array<Series, 2> kQ{
    {{-0.12499999999999996, 0.0011444091796747814, -5.544628875314295e-05, 6.590740788524885e-06,
      -1.452991845967423e-06, 5.11982513493863e-07, -2.5831887133138214e-07, 1.6342829702064716e-07,
      -1.0887535615406579e-07, 6.40079649036521e-08, -2.8444194231938183e-08, 8.088249905489177e-09,
      -1.078235006428609e-09},
     {0.37499999999999994, -0.0016021728515490782, 6.776768637519605e-05, -7.60470254876792e-06,
      1.6239446844997017e-06, -5.60803397495266e-07, 2.791758304659646e-07, -1.751070163064977e-07,
      1.1606383395683466e-07, -6.803931359190881e-08, 3.018647452184739e-08, -8.575314163465168e-09,
      1.1424577689847677e-09}}};

Expr hankel(const Target& target, bool isJ, int order, Expr x) {
  const Expr root = target.call("rsqrt", x);
  const Expr inverse = root * root;
  const Expr z = 64 * inverse * inverse;
  const Expr p = polynomial(z, kP[order]);
  const Expr q = polynomial(z, kQ[order]) * inverse;
  // Subtracting the phase from x would lose its low bits. These are sqrt(2) times too large.
  const Expr sin = target.call("sin", x);
  const Expr cos = target.call("cos", x);
  const Expr shiftedCos = order == 0 ? sin + cos : sin - cos;
  const Expr shiftedSin = order == 0 ? sin - cos : -(sin + cos);
  const Expr sum = isJ ? fma(p, shiftedCos, -q * shiftedSin) : fma(p, shiftedSin, q * shiftedCos);
  return sum * root * std::numbers::inv_sqrtpi;
}

}  // namespace

std::optional<Expr> buildBessel(const Target& target, StringRef function, Expr x) {
  if (x.width() != 64 || !llvm::is_contained({"j0", "j1", "y0", "y1"}, function))
    return std::nullopt;
  const bool isJ = function[0] == 'j';
  const int order = function[1] - '0';
  const Expr size = isJ ? abs(x) : x;
  const auto far = [&]() -> SmallVector<Value> {
    const Expr y = hankel(target, isJ, order, size);
    return {order == 1 ? select(x < 0, -y, y) : y};
  };
  const auto near = [&]() -> SmallVector<Value> { return {target.call(function, x)}; };
  return x.emitter()(x.emitter().choose((size > 8) & (size < HUGE_VAL), far, near)[0]);
}

}  // namespace mlir::kiln
