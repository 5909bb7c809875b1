#include "compiler/lowering/bessel.h"
#include "compiler/lowering/short_forms.h"
#include "compiler/passes/passes.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNLOWERMATHS
#include "compiler/passes/passes.h.inc"

namespace {

/// Whether LLVM's own lowering is exact on every target.
bool isInstruction(Operation* op) {
  using namespace math;
  if (isa<SigmoidOp, LibraryCallOp, arith::RemFOp, arith::MaxNumFOp, arith::MinNumFOp>(op))
    return false;
  if (isa<SqrtOp, arith::DivFOp>(op)) return !isFast(op);
  return !isa<MathDialect>(op->getDialect()) ||
         isa<AbsFOp, AbsIOp, FloorOp, CeilOp, RoundEvenOp, TruncOp, FmaOp, CopySignOp, CtPopOp,
             CountLeadingZerosOp>(op);
}

/// The function's name in C, where it has one.
StringRef functionOf(Operation* op) {
  if (isa<arith::DivFOp>(op)) return "divide";
  if (isa<arith::RemFOp>(op)) return "fmod";
  if (auto call = dyn_cast<LibraryCallOp>(op)) return call.getFunction();
  return isa<math::PowFOp>(op) ? "pow" : op->getName().stripDialect();
}

Expr lower(Operation* op, Emitter& emit, const Target& target) {
  if (isa<arith::MaxNumFOp, arith::MinNumFOp>(op)) {
    // Unlike `maxnum`, these put -0 below +0 and skip signalling NaNs too.
    return callIntrinsic(emit, isa<arith::MaxNumFOp>(op) ? "maximumnum" : "minimumnum",
                         op->getResultTypes()[0], op->getOperands());
  }
  const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return emit(x); });
  const ShortForms shortForms(target);
  if (isFast(op)) {
    if (const std::optional<Expr> result = shortForms.build(functionOf(op), operands))
      return *result;
  }
  if (isa<SigmoidOp>(op)) return shortForms.accurateSigmoid(operands[0]);
  if (const std::optional<Expr> result = buildBessel(target, functionOf(op), operands[0]))
    return *result;
  return target.call(functionOf(op), operands);
}

struct LowerMaths : impl::KilnLowerMathsBase<LowerMaths> {
  void runOnOperation() override {
    const std::unique_ptr<Target> target = Target::of(getOperation());
    if (!target) return signalPassFailure();
    for (auto kernel : getOperation().getOps<LLVM::LLVMFuncOp>()) {
      if (kernel.isExternal()) continue;
      Emitter emit(kernel.getLoc(), &kernel.front());
      kernel.walk([&](Operation* op) {
        if (isInstruction(op)) return;
        emit.setInsertionPoint(op);
        emit.setLoc(op->getLoc());
        op->getResult(0).replaceAllUsesWith(lower(op, emit, *target));
        op->erase();
      });
    }
  }
};

}  // namespace
}  // namespace mlir::kiln
