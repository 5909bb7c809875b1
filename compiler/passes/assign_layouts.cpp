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

/// The shape that an operation works on; empty if it works on scalars.
ArrayRef<int64_t> workShape(Operation* op) {
  if (const Value pointers = accessedPointers(op)) return shapeOf(pointers.getType());
  return op->getNumResults() == 0 ? ArrayRef<int64_t>() : shapeOf(op->getResultTypes()[0]);
}

class LayoutAssignment {
 public:
  explicit LayoutAssignment(func::FuncOp kernel)
      : numWarps_(numWarpsOf(kernel)), axes_(kernel), indexArithmetic_(kernel) {
    kernel.walk([&](Operation* op) {
      if (!workShape(op).empty()) tileOps_.push_back(op);
    });
  }

  LogicalResult run() {
    if (failed(checkSizes())) return failure();
    connect();
    DenseMap<Operation*, LayoutAttr> layouts;
    for (Operation* op : tileOps_) {
      if (indexArithmetic_.contains(op)) continue;
      LayoutAttr& layout = layouts[groups_.getLeaderValue(op)];
      if (!layout) layout = choose(workShape(op), op);
    }
    for (Operation* op : tileOps_) {
      if (!indexArithmetic_.contains(op)) assign(op, layouts[groups_.getLeaderValue(op)]);
    }
    for (Operation* op : llvm::reverse(tileOps_)) {
      if (indexArithmetic_.contains(op)) op->erase();
    }
    return success();
  }

 private:
  int64_t elementsPerThread(ArrayRef<int64_t> shape) const {
    return std::max<int64_t>(ShapedType::getNumElements(shape) / (int64_t{numWarps_} * kWarpSize),
                             1);
  }

  LogicalResult checkSizes() const {
    for (Operation* op : tileOps_) {
      const int64_t count = elementsPerThread(workShape(op));
      if (count > kMaxElementsPerThread) {
        return emitError(op->getLoc())
               << "a tile of " << ShapedType::getNumElements(workShape(op)) << " elements on "
               << numWarps_ << " warps gives each thread " << count << ", but the limit is "
               << kMaxElementsPerThread << "; use more warps or a smaller tile";
      }
    }
    return success();
  }

  void connect() {
    for (Operation* op : tileOps_) {
      if (indexArithmetic_.contains(op)) continue;
      groups_.insert(op);
      for (const Value operand : op->getOperands()) {
        if (shapeOf(operand.getType()) == workShape(op) && !indexArithmetic_.contains(operand)) {
          groups_.unionSets(op, operand.getDefiningOp());
        }
      }
    }
  }

  /// The blocked layout in which the group's widest access is one vector a thread.
  LayoutAttr choose(ArrayRef<int64_t> shape, Operation* member) const {
    unsigned fastDim = shape.size() - 1;
    unsigned run = 1;
    unsigned widestElement = 1;
    for (Operation* op : groups_.members(member)) {
      const Value pointers = accessedPointers(op);
      if (!pointers) continue;
      widestElement = std::max(widestElement, pointeeBytes(pointers.getType()));
      const unsigned dim = axes_.fastDim(pointers);
      if (const unsigned width = axes_.vectorWidth(pointers, dim); width > run) {
        run = width;
        fastDim = dim;
      }
    }
    // With mixed dtypes, a run longer than one 32-byte sector would scatter a warp's accesses.
    run = std::min<int64_t>({run, 2 * kVectorBytes / widestElement, elementsPerThread(shape)});
    return LayoutAttr::get(member->getContext(),
                           LinearLayout::blocked(shape, fastDim, run, numWarps_));
  }

  void assign(Operation* op, LayoutAttr layout) {
    for (OpOperand& operand : op->getOpOperands()) {
      if (!indexArithmetic_.contains(operand.get())) continue;
      const ArrayRef<int64_t> shape = shapeOf(operand.get().getType());
      // The only other shape is a broadcast's one element, which every thread holds.
      const LayoutAttr wanted =
          shape == workShape(op)
              ? layout
              : LayoutAttr::get(op->getContext(), LinearLayout::blocked(shape, 0, 1, numWarps_));
      operand.set(recompute(operand.get(), wanted));
    }
    for (Value result : op->getResults()) {
      result.setType(cast<RankedTensorType>(result.getType()).cloneWithEncoding(layout));
    }
  }

  Value recompute(Value tile, LayoutAttr layout) {
    if (const Value copy = copies_.lookup({tile, layout})) return copy;
    Operation* original = tile.getDefiningOp();
    Operation* copy = OpBuilder(original).clone(*original);
    assign(copy, layout);
    return copies_[{tile, layout}] = copy->getResult(0);
  }

  unsigned numWarps_;
  AxisAnalysis axes_;
  IndexArithmetic indexArithmetic_;
  SmallVector<Operation*> tileOps_;
  llvm::EquivalenceClasses<Operation*> groups_;
  DenseMap<std::pair<Value, Attribute>, Value> copies_;
};

struct AssignLayouts : impl::KilnAssignLayoutsBase<AssignLayouts> {
  void runOnOperation() override {
    if (failed(LayoutAssignment(getOperation()).run())) signalPassFailure();
  }
};

}  // namespace
}  // namespace mlir::kiln
