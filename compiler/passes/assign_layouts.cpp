#include "compiler/analysis/axis_analysis.h"
#include "compiler/analysis/index_arithmetic.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNASSIGNLAYOUTS
#include "compiler/passes/passes.h.inc"

namespace {

/// Beyond this the code is slow to compile, and spills.
constexpr unsigned kMaxElementsPerThread = 1024;

bool isTile(Value value) { return !shapeOf(value.getType()).empty(); }

/// What has one layout: a tile, or an operation that takes tiles and gives none.
using Owner = llvm::PointerUnion<Value, Operation*>;

ArrayRef<int64_t> extentsOf(Owner owner) {
  const auto tile = dyn_cast<Value>(owner);
  return shapeOf((tile ? tile : cast<Operation*>(owner)->getOperand(0)).getType());
}

/// Whose layout a tile must have where it is used.
Owner ownerOf(OpOperand& use) {
  Operation* op = use.getOwner();
  if (auto loop = dyn_cast<scf::ForOp>(op)) return Value(loop.getTiedLoopResult(&use));
  if (isa<scf::YieldOp>(op)) return Value(op->getParentOp()->getResult(use.getOperandNumber()));
  if (op->getNumResults() == 0 || !isTile(op->getResult(0))) return op;
  return Value(op->getResult(0));
}

class LayoutAssignment {
 public:
  explicit LayoutAssignment(func::FuncOp kernel)
      : numWarps_(numWarpsOf(kernel)), axes_(kernel), indexArithmetic_(kernel) {
    kernel.walk([&](Operation* op) {
      (indexArithmetic_.contains(op) ? recomputed_ : placed_).push_back(op);
    });
  }

  LogicalResult run() {
    if (failed(checkSizes())) return failure();
    for (Operation* op : placed_) connect(op);
    DenseMap<Owner, LayoutAttr> layouts;
    for (const auto* group : groups_) {
      if (!group->isLeader()) continue;
      const LayoutAttr layout = choose(group->getData());
      for (const Owner member : groups_.members(*group)) layouts[member] = layout;
    }
    for (Operation* op : placed_) {
      for (OpOperand& use : op->getOpOperands()) {
        if (indexArithmetic_.contains(use.get())) recompute(use, layouts[ownerOf(use)]);
      }
    }
    for (const auto& [owner, layout] : layouts) {
      if (const auto tile = dyn_cast<Value>(owner)) assign(tile, layout);
    }
    for (Operation* op : llvm::reverse(recomputed_)) op->erase();
    return success();
  }

 private:
  int64_t elementsPerThread(ArrayRef<int64_t> shape) const {
    return std::max<int64_t>(ShapedType::getNumElements(shape) / (int64_t{numWarps_} * kWarpSize),
                             1);
  }

  LogicalResult checkSizes() const {
    for (Operation* op : llvm::concat<Operation* const>(recomputed_, placed_)) {
      if (op->getNumResults() != 1) continue;
      const ArrayRef<int64_t> shape = shapeOf(op->getResultTypes()[0]);
      if (elementsPerThread(shape) > kMaxElementsPerThread) {
        return emitError(op->getLoc())
               << "a tile of " << ShapedType::getNumElements(shape) << " elements on " << numWarps_
               << " warps gives each thread " << elementsPerThread(shape) << ", but the limit is "
               << kMaxElementsPerThread << "; use more warps or a smaller tile";
      }
    }
    return success();
  }

  void connect(Operation* op) {
    for (const Value result : op->getResults()) {
      if (isTile(result)) groups_.insert(result);
    }
    for (OpOperand& use : op->getOpOperands()) {
      if (!isTile(use.get())) continue;
      const Owner owner = ownerOf(use);
      groups_.insert(owner);
      if (extentsOf(use.get()) == extentsOf(owner) && !indexArithmetic_.contains(use.get()))
        groups_.unionSets(owner, use.get());
      if (auto loop = dyn_cast<scf::ForOp>(op))
        groups_.unionSets(owner, Value(loop.getTiedLoopRegionIterArg(&use)));
      // A lane's accesses are in order without a barrier only if one thread makes them all.
      if (isDisjointAccess(op))
        groups_.unionSets(owner, disjoint_.try_emplace(extentsOf(owner), owner).first->second);
    }
  }

  /// The group's loads and stores that are in the most loops, and so matter most.
  SmallVector<Operation*> hottestAccesses(Owner leader) const {
    SmallVector<Operation*> hottest;
    unsigned deepest = 0;
    for (const Owner member : groups_.members(leader)) {
      const auto tile = dyn_cast<Value>(member);
      Operation* op = tile ? tile.getDefiningOp() : cast<Operation*>(member);
      if (op == nullptr || !accessedPointers(op)) continue;
      unsigned depth = 0;
      for (Operation* outer = op; outer != nullptr; outer = outer->getParentOp()) ++depth;
      if (depth > deepest) hottest.clear();
      deepest = std::max(deepest, depth);
      if (depth == deepest) hottest.push_back(op);
    }
    return hottest;
  }

  /// The blocked layout in which the group's widest access is one vector a thread.
  LayoutAttr choose(Owner leader) const {
    const ArrayRef<int64_t> shape = extentsOf(leader);
    unsigned fastDim = shape.size() - 1;
    unsigned run = 1;
    int64_t longestRun = elementsPerThread(shape);
    for (Operation* op : hottestAccesses(leader)) {
      const Value pointers = accessedPointers(op);
      // With mixed dtypes a run can be several vectors. A load may take a 32-byte sector in two
      // halves, as the cache keeps it; a store that does so is a quarter slower.
      const unsigned bytes = isa<LoadOp>(op) ? 2 * kVectorBytes : kVectorBytes;
      longestRun = std::min<int64_t>(longestRun, bytes / pointeeBytes(pointers.getType()));
      const unsigned dim = axes_.fastDim(pointers);
      if (const unsigned width = axes_.vectorWidth(pointers, dim); width > run) {
        run = width;
        fastDim = dim;
      }
    }
    return blocked(shape, fastDim, std::min<int64_t>(run, longestRun));
  }

  LayoutAttr blocked(ArrayRef<int64_t> shape, unsigned fastDim, unsigned run) const {
    return LayoutAttr::get(placed_.back()->getContext(),
                           LinearLayout::blocked(shape, fastDim, run, numWarps_));
  }

  static void assign(Value tile, LayoutAttr layout) {
    tile.setType(cast<RankedTensorType>(tile.getType()).cloneWithEncoding(layout));
  }

  /// Gives a use of index arithmetic a copy of it that suits its owner's layout.
  void recompute(OpOperand& use, LayoutAttr layout) {
    const Value tile = use.get();
    // The only other shape is a broadcast's one element, which every thread holds.
    if (extentsOf(tile) != extentsOf(ownerOf(use))) layout = blocked(extentsOf(tile), 0, 1);
    if (!copies_.contains({tile, layout})) {
      Operation* copy = OpBuilder(tile.getDefiningOp()).clone(*tile.getDefiningOp());
      for (OpOperand& inner : copy->getOpOperands()) {
        if (indexArithmetic_.contains(inner.get())) recompute(inner, layout);
      }
      assign(copy->getResult(0), layout);
      copies_[{tile, layout}] = copy->getResult(0);
    }
    use.set(copies_[{tile, layout}]);
  }

  unsigned numWarps_;
  AxisAnalysis axes_;
  IndexArithmetic indexArithmetic_;
  SmallVector<Operation*> placed_;
  SmallVector<Operation*> recomputed_;
  llvm::EquivalenceClasses<Owner> groups_;
  DenseMap<ArrayRef<int64_t>, Owner> disjoint_;
  DenseMap<std::pair<Value, Attribute>, Value> copies_;
};

struct AssignLayouts : impl::KilnAssignLayoutsBase<AssignLayouts> {
  void runOnOperation() override {
    if (failed(LayoutAssignment(getOperation()).run())) signalPassFailure();
  }
};

}  // namespace
}  // namespace mlir::kiln
