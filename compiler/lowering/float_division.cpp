#include "compiler/lowering/float_division.h"

#include <cfloat>
#include <cmath>

#include "llvm/ADT/MapVector.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

namespace mlir::kiln {
namespace {

/// With fewer dividends, a divisor's own instructions cost more than they save.
constexpr size_t kLeastShare = 4;
/// The dividends of one rare branch, which stay in registers until it.
constexpr size_t kGroupSize = 8;

/// Whether an infinite constant, such as the `other` of a load, reaches the value in a few steps.
bool mayBeFilledWithInfinity(Value value, unsigned steps = 8) {
  using namespace arith;
  if (APFloat constant(0.0); matchPattern(value, m_ConstantFloat(&constant)))
    return constant.isInfinity();
  Operation* op = value.getDefiningOp();
  return steps != 0 &&
         isa_and_present<LoadOp, BroadcastOp, SelectOp, ExtFOp, AddFOp, SubFOp, MulFOp,
                         math::FmaOp>(op) &&
         llvm::any_of(op->getOperands(), [&](Value operand) {
           return isa<FloatType>(getElementTypeOrSelf(operand)) &&
                  mayBeFilledWithInfinity(operand, steps - 1);
         });
}

/// Whether the value is only cast to an integer, so that all tiny values give the same.
bool onlyBecomesInteger(Value value, unsigned steps = 4) {
  using namespace arith;
  return llvm::all_of(value.getUsers(), [&](Operation* user) {
    return isa<ToIntegerOp>(user) ||
           (steps != 0 &&
            isa<math::RoundEvenOp, MaximumFOp, MinimumFOp, MaxNumFOp, MinNumFOp>(user) &&
            onlyBecomesInteger(user->getResult(0), steps - 1));
  });
}

class Divisor {
 public:
  Divisor(Expr value, bool takesInfinities, bool ignoresTiny)
      : value_(value),
        inverse_(value.emitter().make<arith::DivFOp>(value.constant(1), value)),
        takesInfinities_(takesInfinities),
        ignoresTiny_(ignoresTiny) {}

  SmallVector<Value> divide(ArrayRef<Expr> dividends) const {
    Emitter& emit = value_.emitter();
    Expr isRight = avoidsUnderflow(dividends);
    SmallVector<Value> quotients;
    for (const Expr dividend : dividends) {
      const Expr first = estimate(dividend);
      const Expr quotient = fma(-fma(value_, first, -dividend), inverse_, first);
      // An infinite estimate gives NaN.
      if (!takesInfinities_) isRight = isRight & ~isNan(quotient);
      quotients.push_back(quotient);
    }
    const auto byInstruction = [&](Expr x) { return emit.make<arith::DivFOp>(x, value_); };
    return emit.choose(
        isRight, [&] { return quotients; },
        [&] { return llvm::to_vector_of<Value>(llvm::map_range(dividends, byInstruction)); });
  }

 private:
  Expr estimate(Expr dividend) const {
    Emitter& emit = value_.emitter();
    const Expr product = dividend * inverse_;
    if (!takesInfinities_) return product;
    // From the largest finite estimate, the correction overflows if and only if the quotient does.
    const double largest = value_.getType().isF32() ? FLT_MAX : DBL_MAX;
    return emit.make<arith::MaxNumFOp>(
        emit.make<arith::MinNumFOp>(product, product.constant(largest)),
        product.constant(-largest));
  }

  /// Whether the reciprocal, and each residual and quotient, is a normal number or an exact zero.
  Expr avoidsUnderflow(ArrayRef<Expr> dividends) const {
    const llvm::fltSemantics& format = cast<FloatType>(value_.getType()).getFloatSemantics();
    const double leastNormal = std::ldexp(1, APFloat::semanticsMinExponent(format));
    const double leastExact =
        std::ldexp(4 * leastNormal, static_cast<int>(APFloat::semanticsPrecision(format)));
    const Expr magnitude = abs(value_);
    // Over such a divisor, a dividend that is too small gives less than 1/4.
    const Expr isUsual =
        (magnitude > (ignoresTiny_ ? 8 * leastExact : leastNormal)) & (magnitude < 1 / leastNormal);
    if (ignoresTiny_) return isUsual;
    const Expr scaled = magnitude * (4 * leastNormal);
    const Expr least = select(scaled > leastExact, scaled, leastExact);

    // Doubling drops the sign. Taking 1 away then makes a zero the largest, so that it passes. It
    // must not pass beside a negative divisor, where its quotient would get the wrong sign.
    const Expr passesZero = (value_ > 0).resize(value_.width());
    const auto key = [&](Expr dividend) { return (dividend.bits() << 1) - passesZero; };
    Expr smallest = key(dividends[0]);
    for (const Expr dividend : dividends.drop_front())
      smallest = value_.emitter().make<arith::MinUIOp>(smallest, key(dividend));
    return isUsual & (smallest > least.bits() << 1);
  }

  Expr value_;
  Expr inverse_;
  bool takesInfinities_;
  bool ignoresTiny_;
};

}  // namespace

std::optional<SmallVector<Value>> divideByReciprocals(arith::DivFOp op, ArrayRef<Expr> dividends,
                                                      ArrayRef<Expr> divisors) {
  llvm::MapVector<Value, SmallVector<size_t>> sharers;
  for (const auto [index, divisor] : llvm::enumerate(divisors)) sharers[divisor].push_back(index);
  if (sharers.size() * kLeastShare > divisors.size()) return std::nullopt;
  // LLVM multiplies by the inverse of a power of two.
  APFloat constant(0.0);
  if (matchPattern(divisors[0], m_ConstantFloat(&constant)) && constant.getExactInverse(nullptr))
    return std::nullopt;

  Emitter& emit = dividends[0].emitter();
  SmallVector<Value> quotients(dividends.size());
  const bool takesInfinities = mayBeFilledWithInfinity(op.getLhs());
  const bool ignoresTiny = onlyBecomesInteger(op);
  for (const auto& [value, indices] : sharers) {
    const Divisor divisor(emit(value), takesInfinities, ignoresTiny);
    for (size_t first = 0; first < indices.size(); first += kGroupSize) {
      const ArrayRef<size_t> group = ArrayRef(indices).drop_front(first).take_front(kGroupSize);
      const auto groupDividends =
          llvm::map_to_vector(group, [&](size_t index) { return dividends[index]; });
      for (const auto [index, result] : llvm::zip(group, divisor.divide(groupDividends)))
        quotients[index] = result;
    }
  }
  return quotients;
}

}  // namespace mlir::kiln
