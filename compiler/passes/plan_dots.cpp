// Chooses the instructions of each `dot`, and puts its operands where those read them.
#include "compiler/analysis/axis_analysis.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/sharing.h"
#include "compiler/targets/target.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNPLANDOTS
#include "compiler/passes/passes.h.inc"

namespace {

constexpr unsigned kRegistersBesideWgmma = 32;

/// Whether a tile is computed element by element from a product, perhaps in a branch, and so is in
/// its layout.
bool followsDot(Value tile) {
  llvm::SetVector<Value> sources;
  sources.insert(tile);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation* op = sources[i].getDefiningOp();
    if (isa_and_present<DotOp>(op)) return true;
    if (auto branch = dyn_cast_if_present<scf::IfOp>(op)) {
      for (scf::YieldOp yield : {branch.thenYield(), branch.elseYield()})
        sources.insert(yield.getOperand(cast<OpResult>(sources[i]).getResultNumber()));
    } else if (op != nullptr && op->hasTrait<OpTrait::Elementwise>()) {
      sources.insert_range(op->getOperands());
    }
  }
  return false;
}

bool isTransposed(Value matrix) { return cast<SharedType>(matrix.getType()).getTransposed(); }

/// What a thread has at the start, if a producer's four warps come beside the kernel's own.
unsigned registersOf(func::FuncOp kernel) {
  const unsigned threads = (numWarpsOf(kernel) + kWarpsPerGroup) * kWarpSize;
  const auto limit = kernel->getParentOp()->getAttrOfType<IntegerAttr>(kMaxRegistersAttr);
  return std::min<unsigned>(llvm::alignDown(kRegistersPerMultiprocessor / threads, 8),
                            limit ? limit.getInt() : ~0U);
}

bool suitsWgmma(const DotShape& shape, unsigned numWarps, unsigned registers, Type a, Type b) {
  const auto isReadable = [&](Type type, bool alongK) {
    if (!isa<SharedType>(type)) return true;
    const SharedLayout layout = sharedLayoutOf(type);
    // It transposes only 16-bit elements.
    return layout.panelWidthBytes() >= kStepBytes &&
           (layout.transposed != alongK || shape.elementBytes == 2);
  };
  const unsigned groupsAlongN = std::max(16 * numWarps / shape.m, 1U);
  // The accumulator of one instruction cannot be spilled.
  const unsigned needed =
      std::min(shape.n / groupsAlongN, kMaxWgmmaColumns) / 2 + kRegistersBesideWgmma;
  return needed <= registers && numWarps >= kWarpsPerGroup && shape.m >= 16 * kWarpsPerGroup &&
         (groupsAlongN == 1 || shape.n / groupsAlongN >= 64) &&
         shape.m * shape.n / (numWarps * kWarpSize) <= 128 && isReadable(a, true) &&
         isReadable(b, false);
}

class Planner {
 public:
  Planner(func::FuncOp kernel, Abilities abilities)
      : axes_(kernel),
        abilities_(abilities),
        numWarps_(numWarpsOf(kernel)),
        registers_(registersOf(kernel)) {}

  void plan(DotOp dot, bool wholeRows) {
    const DotShape shape = dotShapeOf(dot);
    const Type element = getElementTypeOrSelf(dot.getB());
    const bool onTensorCores =
        abilities_.tensorCores && shape.fitsTensorCores() &&
        (element.isF16() || element.isBF16() || element.isInteger(8) || dot.getTf32());
    if (!onTensorCores || !followsDot(dot.getA())) dot.getAMutable().set(share(dot.getA(), dot));
    dot.getBMutable().set(share(dot.getB(), dot));

    const bool wgmma =
        onTensorCores && abilities_.hopper &&
        suitsWgmma(shape, numWarps_, registers_, dot.getA().getType(), dot.getB().getType());
    dot.setUnit(wgmma ? DotUnit::wgmma : onTensorCores ? DotUnit::mma : DotUnit::fma);
    const FlatLayout layout =
        onTensorCores
            ? shape.forTensorCores(numWarps_, wholeRows || wgmma)
            : shape.forMultiplyAdds(numWarps_, !isTransposed(dot.getA()), isTransposed(dot.getB()));
    dot.setLayoutAttr(LayoutAttr::get(dot.getContext(), layout.withShape(shapeOf(dot.getType()))));
  }

 private:
  /// A tile from outside a loop is written once, before that loop. A transposition moves nothing.
  Value share(Value tile, DotOp dot) {
    if (auto reshape = tile.getDefiningOp<ReshapeOp>();
        reshape && matrixShapeOf(reshape.getSource()) == matrixShapeOf(tile))
      return share(reshape.getSource(), dot);
    if (auto permute = tile.getDefiningOp<PermuteOp>();
        permute && llvm::equal(permute.getDims(), ArrayRef<int64_t>{1, 0})) {
      const Value source = share(permute.getSource(), dot);
      const auto type = cast<SharedType>(source.getType());
      OpBuilder builder(dot);
      return TransposeSharedOp::create(
          builder, dot.getLoc(),
          SharedType::get(type.getContext(), type.getColumns(), type.getRows(),
                          type.getElementType(), !type.getTransposed()),
          source);
    }
    Value& shared = shared_[tile];
    if (!shared) {
      OpBuilder builder(tile.getParentBlock()->findAncestorOpInBlock(*dot));
      shared = ShareOp::create(builder, dot.getLoc(), sharedTypeFor(tile, axes_), tile);
    }
    return shared;
  }

  AxisAnalysis axes_;
  Abilities abilities_;
  unsigned numWarps_;
  unsigned registers_;
  DenseMap<Value, Value> shared_;
};

struct PlanDots : impl::KilnPlanDotsBase<PlanDots> {
  void runOnOperation() override {
    SmallVector<DotOp> dots;
    getOperation().walk([&](DotOp dot) { dots.push_back(dot); });
    if (dots.empty()) return;
    const auto target = Target::of(getOperation()->getParentOfType<ModuleOp>());
    if (!target) return signalPassFailure();
    // A product that feeds another stays in its registers only if each warp has whole rows.
    const bool chained = llvm::any_of(dots, [](DotOp dot) { return followsDot(dot.getA()); });
    Planner planner(getOperation(), target->abilities());
    for (const DotOp dot : dots) planner.plan(dot, chained);
  }
};

}  // namespace
}  // namespace mlir::kiln
