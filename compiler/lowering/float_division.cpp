#include "compiler/lowering/float_division.h"

#include <cfloat>
#include <cmath>

#include "llvm/ADT/MapVector.h"
#include "mlir/IR/Matchers.h"

namespace mlir::kiln {
namespace {

/// With fewer dividends, a divisor's own instructions cost more than they save.
constexpr size_t kLeastShare = 4;
/// The dividends of one rare branch, which stay in registers until it.
constexpr size_t kGroupSize = 8;

class Divisor {
 public:
  explicit Divisor(Expr value)
      : value_(value), inverse_(value.emitter().make<arith::DivFOp>(value.constant(1), value)) {}

  Expr divide(Expr dividend) const {
    Emitter& emit = dividend.emitter();
    // From the largest finite estimate, the correction overflows if and only if the quotient does.
    const double largest = value_.getType().isF32() ? FLT_MAX : DBL_MAX;
    Expr estimate = dividend * inverse_;
    estimate = emit.make<arith::MinNumFOp>(estimate, estimate.constant(largest));
    estimate = emit.make<arith::MaxNumFOp>(estimate, estimate.constant(-largest));
    return fma(-fma(value_, estimate, -dividend), inverse_, estimate);
  }

  /// Whether `divide` is right for all of them.
  Expr serves(ArrayRef<Expr> dividends) const {
    Emitter& emit = value_.emitter();
    const llvm::fltSemantics& format = cast<FloatType>(value_.getType()).getFloatSemantics();
    const double leastNormal = std::ldexp(1, APFloat::semanticsMinExponent(format));
    const double leastExact =
        std::ldexp(4 * leastNormal, static_cast<int>(APFloat::semanticsPrecision(format)));
    const Expr magnitude = abs(value_);
    const Expr isUsual = (magnitude > leastNormal) & (magnitude < 1 / leastNormal);
    const Expr scaled = magnitude * (4 * leastNormal);
    const Expr least = select(scaled > leastExact, scaled, leastExact);

    // Doubling drops the sign. Taking 1 away then makes a zero the largest, so that it passes. It
    // must not pass beside a negative divisor, where its quotient would get the wrong sign.
    const Expr passesZero = (value_ > 0).resize(value_.width());
    std::optional<Expr> smallest;
    for (const Expr dividend : dividends) {
      const Expr key = (dividend.bits() << 1) - passesZero;
      smallest = smallest ? emit.make<arith::MinUIOp>(*smallest, key) : key;
    }
    return isUsual & (*smallest > least.bits() << 1);
  }

 private:
  Expr value_;
  Expr inverse_;
};

}  // namespace

std::optional<SmallVector<Value>> divideByReciprocals(ArrayRef<Expr> dividends,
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
  for (const auto& [value, indices] : sharers) {
    const Divisor divisor(emit(value));
    for (size_t first = 0; first < indices.size(); first += kGroupSize) {
      const ArrayRef<size_t> group = ArrayRef(indices).drop_front(first).take_front(kGroupSize);
      const auto own = llvm::map_to_vector(group, [&](size_t index) { return dividends[index]; });
      const auto forEach = [&](auto divide) {
        return llvm::to_vector_of<Value>(llvm::map_range(own, divide));
      };
      const SmallVector<Value> results = emit.choose(
          divisor.serves(own), [&] { return forEach([&](Expr x) { return divisor.divide(x); }); },
          [&] { return forEach([&](Expr x) { return emit.make<arith::DivFOp>(x, value); }); });
      for (const auto [index, result] : llvm::zip(group, results)) quotients[index] = result;
    }
  }
  return quotients;
}

}  // namespace mlir::kiln
