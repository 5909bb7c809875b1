#include "compiler/analysis/index_arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::kiln {
namespace {

/// Bounds the work that is repeated, and the recursion that repeats it.
constexpr unsigned kStep = 4;
constexpr unsigned kMaxDepth = 12 * kStep;

bool isCheap(Operation* op) {
  using namespace arith;
  // A division by a constant, or with a `Multiplier`, is a multiplication.
  if (auto division = dyn_cast<DivideOp>(op)) return division.getFactor() != nullptr;
  if (isa<DivSIOp, DivUIOp, RemSIOp, RemUIOp>(op)) return true;
  return isa<ArangeOp, BroadcastOp, ReshapeOp, PermuteOp, MultipleOfOp, BlockOp, AddPointerOp,
             PointerCastOp, AddIOp, SubIOp, MulIOp, ShLIOp, ShRSIOp, ShRUIOp, AndIOp, OrIOp, XOrIOp,
             CmpIOp, ExtSIOp, ExtUIOp, TruncIOp>(op);
}

}  // namespace

IndexArithmetic::IndexArithmetic(Operation* root) {
  root->walk([&](Operation* op) {
    if (!isCheap(op) || !isa<RankedTensorType>(op->getResultTypes()[0])) return;
    unsigned depth = 0;
    for (const Value operand : op->getOperands()) {
      if (!isa<RankedTensorType>(operand.getType())) continue;
      if (!contains(operand)) return;
      depth = std::max(depth, depths_[operand.getDefiningOp()] +
                                  (isa<BroadcastOp, ReshapeOp, PermuteOp>(op) ? kStep / 4 : kStep));
    }
    if (depth <= kMaxDepth) depths_[op] = depth;
  });
}

}  // namespace mlir::kiln
