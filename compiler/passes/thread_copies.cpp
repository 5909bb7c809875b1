// Pipelining with cp.async.
#include "compiler/passes/pipelining.h"
#include "compiler/passes/sharing.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::kiln {
namespace {

/// The loop writes nothing, so a load may be repeated too.
bool mayRunAhead(Operation* op) {
  return isa<LoadOp>(op) || (isMemoryEffectFree(op) && op->getNumRegions() == 0 && !isa<DotOp>(op));
}

Value constant(ImplicitLocOpBuilder& builder, int64_t value) {
  return arith::ConstantIntOp::create(builder, value, 64);
}

Value slotOf(ImplicitLocOpBuilder& builder, Value ring, Value iteration) {
  const Value count = constant(builder, ring.getDefiningOp<RingOp>().getCount());
  return SlotOp::create(builder, ring,
                        arith::TruncIOp::create(builder, builder.getI32Type(),
                                                arith::RemUIOp::create(builder, iteration, count)));
}

/// Starts the copies of one iteration, if the loop has it. It takes and returns the loop-carried
/// values that their addresses depend on.
SmallVector<Value> startCopies(OpBuilder& builder, scf::ForOp loop, const Slice& slice,
                               Value iteration, ValueRange carried) {
  const Location at = loop.getLoc();
  const auto start = [&](OpBuilder& inner, Location) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), iteration);
    slice.mapSelected(loop.getRegionIterArgs(), carried, mapping);
    slice.copy(*loop.getBody(), inner, mapping);
    scf::YieldOp::create(inner, at,
                         slice.select(loop.getRegionIterArgs(), loop.getYieldedValues(), mapping));
  };
  const auto skip = [&](OpBuilder& inner, Location) { scf::YieldOp::create(inner, at, carried); };
  const Value exists = arith::CmpIOp::create(builder, at, arith::CmpIPredicate::ult, iteration,
                                             loop.getUpperBound());
  const SmallVector<Value> next = scf::IfOp::create(builder, at, exists, start, skip).getResults();
  CommitCopiesOp::create(builder, at);
  return next;
}

}  // namespace

std::optional<Slice> addressesForThreads(ShareOp share, const AxisAnalysis& axes) {
  LoadOp load = loadOf(share);
  const Value pointers = load.getPointers();
  // Alignment that is not proven is checked as the copy runs.
  const int64_t width = axes.axisOf(pointers, contiguousDimOf(load, share.getType())).contiguity;
  if (width * pointeeBytes(pointers.getType()) < 4 ||
      (load.getOther() && !isZeros(load.getOther())))
    return std::nullopt;
  Slice slice(load->getParentOp(), mayRunAhead);
  slice.need(load->getOperands().take_front(2));
  return slice.isPossible() ? std::optional(slice) : std::nullopt;
}

scf::ForOp copyByThreads(const Stream& stream) {
  scf::ForOp loop = stream.loop;
  const unsigned ahead = stream.numStages - (stream.lags ? 2 : 1);
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Slice slice(loop, mayRunAhead);
  SmallVector<CopyAsyncOp> copies;
  for (ShareOp share : stream.shares) {
    LoadOp load = loadOf(share);
    builder.setInsertionPoint(loop);
    const Value ring = RingOp::create(builder, share.getType(), stream.numStages);
    builder.setInsertionPoint(load);
    const Value slot = slotOf(builder, ring, loop.getInductionVar());
    copies.push_back(
        CopyAsyncOp::create(builder, load.getLoc(), load.getPointers(), slot, load.getMask()));
    slice.include(copies.back());
    replaceLoad(share, slot);
  }

  builder.setInsertionPoint(loop);
  BarrierOp::create(builder);
  const Value distance = constant(builder, ahead);
  auto prologue = scf::ForOp::create(
      builder, loop.getLowerBound(), distance, loop.getStep(),
      slice.select(loop.getRegionIterArgs(), loop.getInitArgs(), {}),
      [&](OpBuilder& inner, Location at, Value iteration, ValueRange carried) {
        scf::YieldOp::create(inner, at, startCopies(inner, loop, slice, iteration, carried));
      });

  IRRewriter rewriter(loop);
  const auto startLater = [&](OpBuilder&, Location, ArrayRef<BlockArgument> carried) {
    builder.setInsertionPointToStart(loop.getBody());
    AwaitCopiesOp::create(builder, ahead - 1);
    return startCopies(builder, loop, slice,
                       arith::AddIOp::create(builder, loop.getInductionVar(), distance), carried);
  };
  const auto longer =
      *loop.replaceWithAdditionalYields(rewriter, prologue.getResults(),
                                        /*replaceInitOperandUsesInLoop=*/false, startLater);
  for (CopyAsyncOp copy : copies) copy.erase();
  return cast<scf::ForOp>(*longer);
}

}  // namespace mlir::kiln
