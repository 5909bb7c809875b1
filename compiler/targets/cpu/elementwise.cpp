#include "compiler/targets/cpu/elementwise.h"

#include "compiler/lowering/conversions.h"
#include "compiler/lowering/integers.h"
#include "compiler/lowering/lower_maths.h"
#include "compiler/targets/cpu/buffers.h"
#include "compiler/targets/target.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/Matchers.h"

namespace mlir::kiln::cpu {
namespace {

Expr narrow(Expr x, FloatType to, const Processor& processor) {
  if (!to.isF16() || !processor.hasFmaAndHalves) return narrowInSoftware(x, to);
  return x.emitter().make<arith::TruncFOp>(withElementType(x.getType(), to), x).bits();
}

Expr widen(Expr bits, FloatType from, const Processor& processor) {
  if (!from.isF16() || !processor.hasFmaAndHalves) return widenInSoftware(bits, from);
  Emitter& emit = bits.emitter();
  return emit.make<arith::ExtFOp>(withElementType(bits.getType(), emit.getF32Type()),
                                  bits.bitcast(from));
}

/// x86 has no saturating conversion, and LLVM's stand-in takes one lane at a time.
Expr toInteger(ToIntegerOp op, Expr x, Type type) {
  const unsigned width = getElementTypeOrSelf(type).getIntOrFloatBitWidth();
  if (width > 16)
    return callIntrinsic(x.emitter(), op.getIsUnsigned() ? "fptoui.sat" : "fptosi.sat", type, x);
  const int low = op.getIsUnsigned() ? 0 : -(1 << (width - 1));
  const int high = low + (1 << width) - 1;
  const Expr inside = select(isNan(x), 0, select(x < low, low, select(x > high, high, x)));
  return x.emitter().make<arith::FPToSIOp>(integersLike(type, 32), inside).resize(width);
}

/// x86 gives its second operand for a NaN or for two zeros, so it is asked in both orders.
Expr extreme(Expr a, Expr b, bool isMaximum) {
  const auto pick = [&](Expr x, Expr y) { return select(isMaximum ? x > y : x < y, x, y).bits(); };
  const Expr either = pick(a, b) | pick(b, a);
  if (!isMaximum) return either.bitcast(a.getType());
  const Expr isUnordered = a.emitter().make<arith::CmpFOp>(arith::CmpFPredicate::UNO, a, b);
  return ((pick(a, b) & pick(b, a)) | isUnordered.resize(a.width(), /*isSigned=*/true))
      .bitcast(a.getType());
}

Expr lookup(LookupOp op, Expr indices, Type type) {
  Emitter& emit = indices.emitter();
  const Expr table =
      constantBytes(emit, op.getTable(), LLVM::LLVMPointerType::get(op.getContext()));
  return readMemory(advance(table, indices, laneTypeOf(op.getType())), type);
}

/// The same operation on other types. Vectors take half the registers in 32 bits.
Expr rebuild(Operation* op, ArrayRef<Expr> operands, Type type, const AxisAnalysis& axes) {
  Emitter& emit = operands[0].emitter();
  const bool narrows = isa<VectorType>(type) && worksIn32Bits(op, axes);
  const bool narrowsResult = narrows && getElementTypeOrSelf(type).isInteger(64);
  OperationState state(emit.getLoc(), op->getName());
  for (const Expr x : operands) state.addOperands(narrows && x.width() == 64 ? lowHalf(x) : x);
  state.addTypes(narrowsResult ? integersLike(type, 32) : type);
  Operation* built = emit.OpBuilder::create(state);
  if (op->getPropertiesStorageSize() != 0) built->copyProperties(op->getPropertiesStorage());
  const Expr result = emit(built->getResult(0));
  return narrowsResult ? result.resize(64, !axes.infoOf(op->getResult(0)).activeBits) : result;
}

}  // namespace

Expr buildElementwise(Operation* op, ArrayRef<Expr> operands, const CpuMachine& machine,
                      const AxisAnalysis& axes) {
  const Expr x = operands[0];
  const Type from = getElementTypeOrSelf(op->getOperand(0));
  const Type to = getElementTypeOrSelf(op->getResult(0));
  const Type type = withLanes(laneTypeOf(to), lanesOf(x));
  // With AVX-512, LLVM 22 may give the NaN for a scalar `maximumnum`.
  if (isa<arith::MaxNumFOp, arith::MinNumFOp>(op) && machine.processor.isX86()) {
    const Expr y = operands[1];
    return extreme(select(isNan(x), y, x), select(isNan(y), x, y), isa<arith::MaxNumFOp>(op));
  }
  if (!isInstruction(op)) return buildMaths(op, operands, machine);
  if (isa<arith::ExtFOp>(op) && isNarrowFloat(from))
    return widen(x, cast<FloatType>(from), machine.processor);
  if (isa<arith::MaximumFOp, arith::MinimumFOp>(op) && machine.processor.isX86() &&
      llvm::none_of(operands, [](Value each) { return matchPattern(each, m_Constant()); }))
    return extreme(x, operands[1], isa<arith::MaximumFOp>(op));
  return llvm::TypeSwitch<Operation*, Expr>(op)
      .Case([&](NarrowOp) { return narrow(x, cast<FloatType>(to), machine.processor); })
      .Case([&](ToIntegerOp cast) { return toInteger(cast, x, type); })
      .Case([&](DivideOp division) { return divideIntegers(division, operands, axes); })
      .Case([&](LookupOp table) { return lookup(table, x, type); })
      .Case([&](arith::BitcastOp) { return x.bitcast(type); })
      .Case([&](ListItemOp) { return x.emitter().make<LLVM::IntToPtrOp>(type, operands[1]); })
      .Case([&](AddPointerOp) { return advance(x, operands[1], laneTypeOf(pointeesOf(to))); })
      .Case<PointerCastOp, MultipleOfOp>([&](auto) { return x; })
      .Default([&](Operation*) { return rebuild(op, operands, type, axes); });
}

}  // namespace mlir::kiln::cpu
