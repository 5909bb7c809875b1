#include "compiler/lowering/lower_maths.h"

#include "compiler/lowering/bessel.h"
#include "compiler/lowering/fast_approximations.h"
#include "compiler/lowering/gaussian_tails.h"
#include "compiler/passes/passes.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNLOWERMATHS
#include "compiler/passes/passes.h.inc"

bool isInstruction(Operation* op) {
  using namespace math;
  if (isa<SigmoidOp, LibraryCallOp, arith::RemFOp, arith::MaxNumFOp, arith::MinNumFOp>(op))
    return false;
  if (isa<SqrtOp, arith::DivFOp>(op)) return !isFast(op);
  return !isa<MathDialect>(op->getDialect()) ||
         isa<AbsFOp, AbsIOp, FloorOp, CeilOp, RoundEvenOp, TruncOp, FmaOp, CopySignOp, CtPopOp,
             CountLeadingZerosOp>(op);
}

namespace {

/// The function's name in C, where it has one.
StringRef functionOf(Operation* op) {
  if (isa<arith::DivFOp>(op)) return "divide";
  if (isa<arith::RemFOp>(op)) return "fmod";
  if (auto call = dyn_cast<LibraryCallOp>(op)) return call.getFunction();
  return isa<math::PowFOp>(op) ? "pow" : op->getName().stripDialect();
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
        const auto operands =
            llvm::map_to_vector(op->getOperands(), [&](Value x) { return emit(x); });
        const std::optional<Expr> bessel = buildBessel(*target, functionOf(op), operands[0]);
        op->getResult(0).replaceAllUsesWith(bessel ? *bessel : buildMaths(op, operands, *target));
        op->erase();
      });
    }
  }
};

}  // namespace

Expr buildMaths(Operation* op, ArrayRef<Expr> operands, const Machine& machine) {
  const Expr x = operands[0];
  if (isa<arith::MaxNumFOp, arith::MinNumFOp>(op)) {
    // Unlike `maxnum`, these put -0 below +0 and skip signalling NaNs too.
    return callIntrinsic(x.emitter(), isa<arith::MaxNumFOp>(op) ? "maximumnum" : "minimumnum",
                         x.getType(), {x, operands[1]});
  }
  const FastApproximations approximations(machine);
  if (isFast(op)) {
    if (const std::optional<Expr> result = approximations.build(functionOf(op), operands))
      return *result;
  }
  if (const std::optional<Expr> tail = buildGaussianTail(machine, functionOf(op), x)) return *tail;
  return isa<SigmoidOp>(op) ? approximations.accurateSigmoid(x)
                            : machine.call(functionOf(op), operands);
}

}  // namespace mlir::kiln
