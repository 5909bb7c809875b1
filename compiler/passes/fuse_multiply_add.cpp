#include "compiler/passes/passes.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNFUSEMULTIPLYADD
#include "compiler/passes/passes.h.inc"

namespace {

/// `c + dot(a, b)` becomes `dot(a, b, c)`.
bool fuseIntoDot(Operation* sum) {
  for (const unsigned side : {0, 1}) {
    auto dot = sum->getOperand(side).getDefiningOp<DotOp>();
    if (!dot || !dot->hasOneUse() || dot->getBlock() != sum->getBlock() ||
        !isZeros(dot.getAccumulator()))
      continue;
    dot->moveBefore(sum);
    dot.getAccumulatorMutable().set(sum->getOperand(1 - side));
    sum->replaceAllUsesWith(dot);
    sum->erase();
    return true;
  }
  return false;
}

void fuse(Operation* sum) {
  for (const unsigned side : {0, 1}) {
    auto product = sum->getOperand(side).getDefiningOp<arith::MulFOp>();
    if (!product || !product->hasOneUse() || product->hasAttr(kExactAttr)) continue;

    ImplicitLocOpBuilder builder(sum->getLoc(), sum);
    Value factor = product.getLhs();
    Value addend = sum->getOperand(1 - side);
    if (isa<arith::SubFOp>(sum)) {
      Value& subtracted = side == 0 ? addend : factor;
      subtracted = arith::NegFOp::create(builder, subtracted);
    }
    sum->replaceAllUsesWith(math::FmaOp::create(builder, factor, product.getRhs(), addend));
    sum->erase();
    product.erase();
    return;
  }
}

struct FuseMultiplyAdd : impl::KilnFuseMultiplyAddBase<FuseMultiplyAdd> {
  void runOnOperation() override {
    getOperation().walk([](Operation* op) {
      if (isa<arith::AddFOp, arith::AddIOp>(op) && fuseIntoDot(op)) return;
      if (isa<arith::AddFOp, arith::SubFOp>(op)) fuse(op);
    });
  }
};

}  // namespace
}  // namespace mlir::kiln
