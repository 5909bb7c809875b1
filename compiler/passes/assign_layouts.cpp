// Writes the layouts that `LayoutGroups` chooses into the types, and converts where two meet.
#include "compiler/passes/layout_groups.h"
#include "compiler/passes/passes.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNASSIGNLAYOUTS
#include "compiler/passes/passes.h.inc"

namespace {

/// Beyond this the code is slow to compile, and spills.
constexpr unsigned kMaxElementsPerThread = 1024;
/// Each takes up to about 2 KiB to compile.
constexpr int64_t kMaxInstructions = int64_t{1} << 21;

LogicalResult checkSizes(func::FuncOp kernel) {
  const unsigned numWarps = numWarpsOf(kernel);
  int64_t instructions = 0;
  const WalkResult walk = kernel.walk([&](Operation* op) -> WalkResult {
    if (op->getNumResults() != 1) return success();
    const int64_t size = ShapedType::getNumElements(shapeOf(op->getResultTypes()[0]));
    const int64_t share = size / (int64_t{numWarps} * kWarpSize);
    instructions += isa<BroadcastOp, ReshapeOp, PermuteOp>(op) ? 0 : share;
    if (share <= kMaxElementsPerThread) return success();
    return refuseKernel(op->getLoc())
           << "a tile of " << size << " elements on " << numWarps << " warps gives each thread "
           << share << ", but the limit is " << kMaxElementsPerThread
           << "; use more warps or a smaller tile";
  });
  if (walk.wasInterrupted() || instructions <= kMaxInstructions)
    return failure(walk.wasInterrupted());
  return refuseKernel(kernel.getLoc())
         << "on " << numWarps << " warps each thread would have " << instructions
         << " operations, but the limit is " << kMaxInstructions
         << "; use a range loop, more warps or smaller tiles";
}

RankedTensorType withLayout(Value tile, LayoutAttr layout) {
  return cast<RankedTensorType>(tile.getType()).cloneWithEncoding(layout);
}

/// The layout in which the source of a broadcast, reshape or permute gives a result in `layout`.
LayoutAttr sourceLayout(Operation* op, const BitMap& map, LayoutAttr layout) {
  return project(layout, shapeOf(op->getResultTypes()[0]), map,
                 shapeOf(op->getOperand(0).getType()));
}

class LayoutAssignment {
 public:
  explicit LayoutAssignment(func::FuncOp kernel) : axes_(kernel), indexArithmetic_(kernel) {
    kernel.walk([&](Operation* op) {
      (indexArithmetic_.contains(op) ? recomputed_ : placed_).push_back(op);
    });
  }

  void run() {
    const LayoutGroups groups(placed_, axes_, indexArithmetic_);
    for (const Value tile : groups.tiles())
      Value(tile).setType(withLayout(tile, groups.layoutFor(tile)));
    SmallVector<std::pair<Operation*, LayoutAttr>> produced;
    for (Operation* op : placed_) {
      if (auto dot = dyn_cast<DotOp>(op)) {
        provideOperands(dot);
        produced.emplace_back(op, dot.getLayoutAttr());
        continue;
      }
      const LayoutAttr required = requiredLayout(op, groups);
      for (OpOperand& use : op->getOpOperands()) {
        if (isa<RankedTensorType>(use.get().getType()))
          provide(use, required ? required : groups.layoutFor(ownerOf(use)));
      }
      if (required && accessedPointers(op)) produced.emplace_back(op, required);
      if (auto reduce = dyn_cast<ReduceOp>(op);
          reduce && isa<RankedTensorType>(op->getResultTypes()[0])) {
        produced.emplace_back(op,
                              project(groups.layoutFor(op), shapeOf(op->getOperand(0).getType()),
                                      resultBitsOf(reduce), shapeOf(op->getResultTypes()[0])));
      }
    }
    for (const auto& [op, layout] : produced) {
      for (const Value result : op->getResults()) produceIn(result, layout);
    }
    for (Operation* op : llvm::reverse(recomputed_)) op->erase();
  }

 private:
  /// The layout that an operation needs of its operands, if that may not be their group's.
  LayoutAttr requiredLayout(Operation* op, const LayoutGroups& groups) const {
    if (const std::optional<BitMap> map = sourceBitsOf(op))
      return sourceLayout(op, *map, groups.layoutFor(Value(op->getResult(0))));
    // An access that its group's layout would scatter goes its own way, if only the data must move.
    const Value pointers = accessedPointers(op);
    if (!pointers || !indexArithmetic_.contains(pointers) || isDisjointAccess(op)) return {};
    const Owner owner = ownerOf(op->getOpOperand(0));
    return groups.coalesces(op, groups.layoutFor(owner)) ? LayoutAttr() : groups.nearest(op, owner);
  }

  void provideOperands(DotOp dot) {
    provide(dot.getAccumulatorMutable(), dot.getLayoutAttr());
    if (isa<SharedType>(dot.getA().getType())) return;
    const DotShape shape = dotShapeOf(dot);
    const FlatLayout result =
        FlatLayout::of(dot.getLayoutAttr().getLayout(), shapeOf(dot.getType()));
    provide(dot.getAMutable(),
            LayoutAttr::get(
                dot.getContext(),
                shape.fragmentsOfA(result, shape.k).withShape(shapeOf(dot.getA().getType()))));
  }

  void provide(OpOperand& use, LayoutAttr layout) {
    const Value tile = use.get();
    if (indexArithmetic_.contains(tile)) return use.set(recompute(tile, layout));
    if (tile.getType() == withLayout(tile, layout)) return;
    Value& converted = copies_[{tile, layout}];
    if (!converted) {
      OpBuilder builder(tile.getContext());
      builder.setInsertionPointAfterValue(tile);
      converted = ConvertLayoutOp::create(builder, use.getOwner()->getLoc(),
                                          withLayout(tile, layout), tile);
    }
    use.set(converted);
  }

  /// The conversion stands just before the first use, so that later loads are issued ahead of it.
  static void produceIn(Value result, LayoutAttr layout) {
    const Type wanted = result.getType();
    result.setType(withLayout(result, layout));
    if (result.getType() == wanted || result.use_empty()) return;
    Operation* first = nullptr;
    for (Operation* user : result.getUsers()) {
      Operation* here = result.getParentBlock()->findAncestorOpInBlock(*user);
      if (first == nullptr || here->isBeforeInBlock(first)) first = here;
    }
    OpBuilder builder(first);
    auto converted = ConvertLayoutOp::create(builder, result.getLoc(), wanted, result);
    result.replaceAllUsesExcept(converted, converted);
  }

  /// A copy of index arithmetic in that layout.
  Value recompute(Value tile, LayoutAttr layout) {
    if (const Value known = copies_.lookup({tile, layout})) return known;
    Operation* copy = OpBuilder(tile.getDefiningOp()).clone(*tile.getDefiningOp());
    const std::optional<BitMap> map = sourceBitsOf(copy);
    for (OpOperand& use : copy->getOpOperands()) {
      if (indexArithmetic_.contains(use.get()))
        use.set(recompute(use.get(), map ? sourceLayout(copy, *map, layout) : layout));
    }
    copy->getResult(0).setType(withLayout(tile, layout));
    return copies_[{tile, layout}] = copy->getResult(0);
  }

  AxisAnalysis axes_;
  IndexArithmetic indexArithmetic_;
  SmallVector<Operation*> placed_;
  SmallVector<Operation*> recomputed_;
  DenseMap<std::pair<Value, Attribute>, Value> copies_;
};

struct AssignLayouts : impl::KilnAssignLayoutsBase<AssignLayouts> {
  void runOnOperation() override {
    if (failed(checkSizes(getOperation()))) return signalPassFailure();
    LayoutAssignment(getOperation()).run();
  }
};

}  // namespace
}  // namespace mlir::kiln
