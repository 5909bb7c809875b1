// Pipelining with TMA.
#include "compiler/launch_needs.h"
#include "compiler/passes/pipelining.h"
#include "compiler/passes/sharing.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

namespace mlir::kiln {
namespace {

using ::kiln::TensorMap;

constexpr unsigned kMaxBoxExtent = 256;
constexpr unsigned kMaxWarps = 32;

bool runsOnOneThread(Operation* op) {
  const auto isScalar = [](Type type) { return type.isIntOrFloat(); };
  return isa<scf::ForOp, scf::IfOp>(op) || (isMemoryEffectFree(op) && op->getNumRegions() == 0 &&
                                            llvm::all_of(op->getOperandTypes(), isScalar) &&
                                            llvm::all_of(op->getResultTypes(), isScalar));
}

/// The kernel's argument, or the constant from 0 up to `limit`, that the value is; or else null.
Value knownAtLaunch(Value value, int64_t limit) {
  while (auto promise = value.getDefiningOp<MultipleOfOp>()) value = promise.getSource();
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return constant.ult(limit) ? value : Value();
  return isa<BlockArgument>(value) && isa<func::FuncOp>(value.getParentBlock()->getParentOp())
             ? value
             : Value();
}

BlockOp blockOf(ShareOp share) { return loadOf(share).getPointers().getDefiningOp<BlockOp>(); }

/// The producer does not wait with the others, so it would read what a flag still guards.
bool mayWaitForFlag(func::FuncOp kernel) {
  const auto visit = [](Operation* op) -> WalkResult {
    return failure(isa<AtomicOp>(op) && !op->use_empty());
  };
  return kernel.walk(visit).wasInterrupted();
}

/// An iteration takes its slot before it starts. If the copy came after those of an inner loop, the
/// producer would wait for the slots of that loop, which nobody is yet there to release.
bool followsInnerBlocks(LoadOp load) {
  const auto visit = [](LoadOp inner) -> WalkResult {
    return failure(inner.getPointers().getDefiningOp<BlockOp>() != nullptr);
  };
  for (Operation* op = load->getPrevNode(); op != nullptr; op = op->getPrevNode()) {
    if (op->getNumRegions() != 0 && op->walk(visit).wasInterrupted()) return true;
  }
  return false;
}

/// The tile's dimensions in TMA's order: the lines, across them, and then the rest.
SmallVector<unsigned> engineOrder(ShareOp share) {
  auto order =
      llvm::to_vector(llvm::reverse(llvm::seq<unsigned>(blockOf(share).getOffsets().size())));
  if (share.getType().getTransposed()) std::swap(order[0], order[1]);
  return order;
}

Value declareMap(ImplicitLocOpBuilder& builder, ShareOp share) {
  BlockOp block = blockOf(share);
  const auto repeated = [&](Value value, int64_t limit) {
    const Value known = knownAtLaunch(value, limit);
    return isa<BlockArgument>(known) ? known : builder.clone(*known.getDefiningOp())->getResult(0);
  };
  SmallVector<Value> extents;
  SmallVector<Value> strides;
  for (const unsigned dim : engineOrder(share)) {
    extents.push_back(repeated(block.getExtents()[dim], TensorMap::extent_limit));
    strides.push_back(repeated(block.getStrides()[dim], TensorMap::stride_limit));
  }
  const SharedLayout layout = sharedLayoutOf(share.getType());
  SmallVector<int32_t> box(extents.size(), 1);
  box[0] = layout.panelWidthBytes() / layout.elementBytes;
  box[1] = std::min(layout.numLines(), kMaxBoxExtent);
  return TensorMapOp::create(builder, knownAtLaunch(block.getBase(), 0), extents, strides, box);
}

}  // namespace

bool Producer::canCopy(ShareOp share, const AxisAnalysis& axes) const {
  BlockOp block = blockOf(share);
  if (!block || numWarpsOf(share) == kMaxWarps || followsInnerBlocks(loadOf(share)) ||
      mayWaitForFlag(kernel_))
    return false;
  const ArrayRef<int64_t> shape = shapeOf(block.getType());
  const SharedLayout layout = sharedLayoutOf(share.getType());
  if (shape.size() < 2 || shape.size() > TensorMap::max_rank || shape.end()[-2] != layout.rows ||
      layout.numLines() < 8 || layout.panelWidthBytes() < kVectorBytes ||
      !knownAtLaunch(block.getBase(), 0))
    return false;

  const auto isAligned = [&](Value scalar, unsigned bytes) {
    return axes.axisOf(scalar, 0).divisibility * bytes >= kVectorBytes;
  };
  const unsigned contiguous = engineOrder(share)[0];
  // The launch vouches for a tensor only if it says that the base is aligned.
  bool suits = isAligned(knownAtLaunch(block.getBase(), 0), 1) &&
               matchPattern(block.getStrides()[contiguous], m_One()) &&
               isAligned(block.getOffsets()[contiguous], layout.elementBytes);
  for (unsigned dim = 0; dim < shape.size(); ++dim) {
    suits = suits && knownAtLaunch(block.getExtents()[dim], TensorMap::extent_limit) &&
            knownAtLaunch(block.getStrides()[dim], TensorMap::stride_limit) &&
            (dim == contiguous || isAligned(block.getStrides()[dim], layout.elementBytes));
  }
  Slice slice(kernel_, runsOnOneThread);
  slice.reach(share);
  slice.need(block.getOffsets());
  return suits && slice.isPossible();
}

void Producer::add(Stream stream) {
  scf::ForOp loop = stream.loop;
  auto atStart = ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), &kernel_.front());
  if (!declarations_.empty()) atStart.setInsertionPointAfter(declarations_.back());
  SmallVector<std::pair<Value, Value>> mapsAndRings;
  unsigned bytes = 0;
  for (ShareOp share : stream.shares) {
    const Value map = declareMap(atStart, share);
    const Value ring = RingOp::create(atStart, share.getType(), stream.numStages);
    mapsAndRings.emplace_back(map, ring);
    declarations_.append({map.getDefiningOp(), ring.getDefiningOp()});
    const SharedLayout layout = sharedLayoutOf(share.getType());
    bytes += layout.rows * layout.columns * layout.elementBytes;
  }
  auto queue = QueueOp::create(atStart, stream.numStages);
  declarations_.push_back(queue);

  auto builder = ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), loop.getBody());
  auto reserved = ReserveOp::create(builder, queue, bytes);
  work_.push_back(reserved);
  const Value taken = TakeOp::create(builder, queue);
  for (auto [share, declared] : llvm::zip(stream.shares, mapsAndRings)) {
    const auto [map, ring] = declared;
    builder.setInsertionPoint(loadOf(share));
    builder.setLoc(loadOf(share).getLoc());
    const ValueRange all = blockOf(share).getOffsets();
    const auto offsets =
        llvm::map_to_vector(engineOrder(share), [&](unsigned dim) { return all[dim]; });
    auto slot = SlotOp::create(builder, ring, reserved);
    work_.append({slot, CopyBlockOp::create(builder, map, slot, queue, reserved, offsets)});
    replaceLoad(share, SlotOp::create(builder, ring, taken));
  }

  builder.setInsertionPoint(loop.getBody()->getTerminator());
  const auto isPastFirst = [&](Value iteration) -> Value {
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, iteration,
                                 loop.getLowerBound());
  };
  if (!stream.lags) {
    ReleaseOp::create(builder, queue, arith::ConstantIntOp::create(builder, 1, 1));
    return;
  }
  ReleaseOp::create(builder, queue, isPastFirst(loop.getInductionVar()));
  builder.setInsertionPointAfter(loop->getNextNode());  // That is the `await_dot`.
  ReleaseOp::create(builder, queue, isPastFirst(loop.getUpperBound()));
}

void Producer::finish() {
  if (work_.empty()) return;
  Slice slice(kernel_, runsOnOneThread);
  for (Operation* op : declarations_) slice.assume(op);
  for (Operation* op : work_) slice.include(op);

  OpBuilder builder(kernel_.getContext());
  builder.setInsertionPointAfter(declarations_.back());
  builder.createBlock(&ProducerOp::create(builder, kernel_.getLoc()).getRegion());
  IRMapping mapping;
  slice.copy(kernel_.front(), builder, mapping);
  for (Operation* op : llvm::reverse(work_)) op->erase();
}

}  // namespace mlir::kiln
