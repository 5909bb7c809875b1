#include "compiler/lowering/integers.h"

namespace mlir::kiln {
namespace {

Expr isNegative(Expr x) {
  return x.emitter().make<arith::CmpIOp>(arith::CmpIPredicate::slt, x, x.constant(0));
}

/// x / divisor by the divisor's `Multiplier`. Unless `isFullRange`, x is at most the sign bit, so
/// that the sum does not carry.
Expr multiplyAndShift(Expr x, Expr factor, Expr shift, bool isFullRange) {
  Emitter& emit = x.emitter();
  if (x.width() == 32) factor = (factor >> 32).resize(32) + 1;
  const Expr high = emit(arith::MulUIExtendedOp::create(emit, x, factor).getHigh());
  if (isFullRange) return ((high.resize(64) + x.resize(64)) >> shift).resize(32);
  return (high + x) >> (shift.resize(x.width()) & (x.width() - 1));
}

Expr byInstruction(DivideOp op, Expr a, Expr b, bool isSigned) {
  Emitter& emit = a.emitter();
  // With b 0 or -1, the quotient is a * b, and the remainder is what that leaves.
  const Expr special = isSigned ? b + 1 < 2 : equal(b, 0);
  const Expr safe = select(special, 1, b);
  if (op.getIsRemainder()) {
    return select(
        special, a & ~b,
        isSigned ? emit.make<arith::RemSIOp>(a, safe) : emit.make<arith::RemUIOp>(a, safe));
  }
  return select(special, a * b,
                isSigned ? emit.make<arith::DivSIOp>(a, safe) : emit.make<arith::DivUIOp>(a, safe));
}

}  // namespace

bool worksIn32Bits(Operation* op, const AxisAnalysis& axes) {
  using namespace arith;
  const unsigned second = std::min(op->getNumOperands(), 2U) - 1;
  if (op->getNumOperands() == 0 || !getElementTypeOrSelf(op->getOperand(second)).isInteger(64))
    return false;
  const auto isNarrow = [&](Value value) { return axes.infoOf(value).isNarrow; };
  // Extending with the sign keeps both the signed and the unsigned order.
  if (isa<CmpIOp, SIToFPOp>(op)) return llvm::all_of(op->getOperands(), isNarrow);
  if (auto division = dyn_cast<DivideOp>(op)) {
    // Only -2^31 / -1 would not fit, so one of the two must be known not to be negative.
    const AxisInfo a = axes.infoOf(division.getDividend());
    const AxisInfo b = axes.infoOf(division.getDivisor());
    return a.isNarrow && b.isNarrow &&
           (division.getIsUnsigned() ? a.activeBits && b.activeBits : a.activeBits || b.activeBits);
  }
  if (!op->hasAttr(kNarrowAttr)) return false;
  // The low half of these depends only on the operands' low halves.
  if (isa<AddIOp, SubIOp, MulIOp, AndIOp, OrIOp, XOrIOp, SelectOp>(op)) return true;
  if (isa<ShLIOp, ShRSIOp>(op) && axes.infoOf(op->getOperand(1)).activeBits.value_or(64) > 5)
    return false;
  return isa<ShLIOp, ShRSIOp, MinSIOp, MaxSIOp, DivSIOp, RemSIOp>(op) &&
         llvm::all_of(op->getOperands(), isNarrow);
}

Expr lowHalf(Expr x) {
  Operation* op = x.getDefiningOp();
  if (isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(op) &&
      op->getOperand(0).getType().isInteger(32))
    return x.emitter()(op->getOperand(0));
  return x.resize(32);
}

Expr divideIntegers(DivideOp op, ArrayRef<Expr> operands, const AxisAnalysis& axes) {
  const unsigned width = operands[0].width();
  const bool isNatural =
      axes.infoOf(op.getDividend()).activeBits && axes.infoOf(op.getDivisor()).activeBits;
  const bool isSigned = !op.getIsUnsigned() && !isNatural;
  const auto prepared = [&](Expr x) {
    if (width == 64) return worksIn32Bits(op, axes) ? lowHalf(x) : x;
    return x.resize(32, isSigned);
  };
  const Expr a = prepared(operands[0]);
  const Expr b = prepared(operands[1]);
  if (!op.getFactor()) return byInstruction(op, a, b, isSigned).resize(width, isSigned);

  Expr quotient =
      multiplyAndShift(isSigned ? abs(a) : a, operands[2], operands[3], !isSigned && !isNatural);
  if (isSigned) quotient = select(equal(b, 0), 0, select(isNegative(a ^ b), -quotient, quotient));
  return (op.getIsRemainder() ? a - quotient * b : quotient).resize(width, isSigned);
}

}  // namespace mlir::kiln
