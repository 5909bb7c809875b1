#include "compiler/analysis/skippable_work.h"

#include <queue>

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::kiln {
namespace {

/// In instructions an element.
constexpr unsigned kLeastWork = 8;
/// A program id has 31 bits, so an index with this few is a position within the tile.
constexpr unsigned kTileBits = 21;

unsigned costOf(Operation* op) {
  using namespace math;
  const bool isFunction =
      isa<arith::DivFOp, arith::RemFOp, SigmoidOp, LibraryCallOp>(op) ||
      (isa<MathDialect>(op->getDialect()) && !isa<AbsFOp, AbsIOp, FmaOp, CopySignOp>(op));
  return !isFunction ? 1 : isFast(op) ? 4 : 8;
}

bool cutsEveryTile(Value mask, const AxisAnalysis& axes) {
  mask = withoutBroadcasts(mask);
  if (auto both = mask.getDefiningOp<arith::AndIOp>()) {
    return llvm::any_of(both->getOperands(), [&](Value side) {
      return !withoutBroadcasts(side).getDefiningOp<arith::AndIOp>() && cutsEveryTile(side, axes);
    });
  }
  auto compare = mask.getDefiningOp<arith::CmpIOp>();
  return compare && llvm::any_of(compare->getOperands(), [&](Value side) {
           const AxisInfo info = axes.infoOf(side);
           return info.axes.back().contiguity > 1 && info.activeBits.value_or(64) <= kTileBits;
         });
}

}  // namespace

SkippableWork::SkippableWork(Operation* root, const AxisAnalysis& axes) {
  const IndexArithmetic indexArithmetic(root);
  const auto mayWait = [&](Operation* op, StoreOp store) {
    return op != nullptr && op->getBlock() == store->getBlock() &&
           op->hasTrait<OpTrait::Elementwise>() && !indexArithmetic.contains(op) &&
           llvm::all_of(axes.infoOf(op->getResult(0)).axes,
                        [](const Axis& axis) { return axis.constancy == 1; });
  };
  const auto isEarlier = [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); };

  root->walk([&](StoreOp store) {
    if (!store.getMask() || !cutsEveryTile(store.getMask(), axes)) return;
    // The last comes first, so that all users of an operation are decided before it is.
    std::priority_queue<Operation*, std::vector<Operation*>, decltype(isEarlier)> pending(
        isEarlier);
    llvm::SetVector<Operation*> work;
    const auto offer = [&](Value value) {
      if (mayWait(value.getDefiningOp(), store)) pending.push(value.getDefiningOp());
    };
    const auto isCovered = [&](OpOperand& use) {
      return &use == &store.getValueMutable() || work.contains(use.getOwner());
    };
    unsigned cost = 0;
    for (offer(store.getValue()); !pending.empty();) {
      Operation* op = pending.top();
      pending.pop();
      if (!llvm::all_of(op->getUses(), isCovered) || !work.insert(op)) continue;
      cost += costOf(op);
      llvm::for_each(op->getOperands(), offer);
    }
    if (cost < kLeastWork) return;
    byStore_[store].assign(work.rbegin(), work.rend());
    skippable_.insert_range(work);
  });
}

ArrayRef<Operation*> SkippableWork::before(StoreOp store) const {
  const auto found = byStore_.find(store);
  return found == byStore_.end() ? ArrayRef<Operation*>() : found->second;
}

}  // namespace mlir::kiln
