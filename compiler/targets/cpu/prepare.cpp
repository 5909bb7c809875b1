#include "compiler/dialect/expr.h"
#include "compiler/passes/passes.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNPREPAREFORCPU
#include "compiler/passes/passes.h.inc"

namespace {

/// A lane adds its elements of a reduction in turn, so its error grows with their number. Longer
/// axes are reduced in pieces of this length first.
constexpr int64_t kLongestAxis = 1 << 16;
constexpr int64_t kPiece = 1 << 10;

Expr reshape(Expr x, ArrayRef<int64_t> shape) {
  const Type element = getElementTypeOrSelf(x);
  return x.emitter().make<ReshapeOp>(
      shape.empty() ? element : RankedTensorType::get(shape, element), x);
}

/// Has another reduction combine each run of `piece` neighbours first.
void reduceInPieces(Emitter& emit, ReduceOp reduce, int64_t piece) {
  const unsigned axis = reduce.getAxis();
  SmallVector<int64_t> outer(shapeOf(reduce.getSources()[0].getType()));
  outer[axis] /= piece;
  SmallVector<int64_t> split = outer;
  split.insert(split.begin() + axis + 1, piece);
  const auto sources = llvm::map_to_vector(
      reduce.getSources(), [&](Value x) -> Value { return reshape(emit(x), split); });
  auto first = cast<ReduceOp>(emit.clone(*reduce));
  first->setOperands(sources);
  first.setAxis(axis + 1);
  for (Value result : first.getResults())
    result.setType(RankedTensorType::get(outer, getElementTypeOrSelf(result)));
  reduce->setOperands(first.getResults());
}

/// How many of an integer's low bits its users see.
unsigned usedWidth(Value x, unsigned depth = 4) {
  unsigned width = 0;
  for (Operation* user : x.getUsers()) {
    if (depth == 0 || !isa<arith::TruncIOp, ReshapeOp, arith::AddIOp>(user)) return 64;
    const Value result = user->getResult(0);
    width = std::max(width, isa<arith::TruncIOp>(user)
                                ? getElementTypeOrSelf(result).getIntOrFloatBitWidth()
                                : usedWidth(result, depth - 1));
  }
  return width;
}

/// A sum of integers has 64 bits, which take many registers. One that packs bits needs few of them.
void narrowSum(Emitter& emit, ReduceOp reduce) {
  Block& body = reduce.getCombiner().front();
  Value result = reduce.getResult(0);
  auto sum = dyn_cast<arith::AddIOp>(body.front());
  if (!sum || !llvm::hasNItems(body, 2) || !llvm::equal(sum->getOperands(), body.getArguments()) ||
      !sum.getType().isInteger(64) || body.getTerminator()->getOperand(0) != sum)
    return;
  const unsigned width = std::max(usedWidth(result), 8U);
  if (width == 64) return;
  reduce->setOperand(0, emit(reduce.getOperand(0)).resize(width));
  for (Value x : {Value(body.getArgument(0)), Value(body.getArgument(1)), Value(sum), result})
    x.setType(integersLike(x.getType(), width));
  const OpBuilder::InsertionGuard guard(emit);
  emit.setInsertionPointAfter(reduce);
  const Expr wide = emit(result).resize(64);
  result.replaceAllUsesExcept(wide, wide.getDefiningOp());
}

void split(Emitter& emit, ReduceOp reduce) {
  const auto extent = [&] { return shapeOf(reduce.getSources()[0].getType())[reduce.getAxis()]; };
  const bool hasRoundingError = llvm::any_of(reduce.getResultTypes(), [](Type type) {
    return isa<FloatType>(getElementTypeOrSelf(type));
  });
  while (hasRoundingError && emit.module()->hasAttr(kOrdersReductionsAttr) && extent() > 2)
    reduceInPieces(emit, reduce, 2);
  if (hasRoundingError && extent() > kLongestAxis) reduceInPieces(emit, reduce, kPiece);
  if (extent() != 1) return;
  for (auto [result, source] : llvm::zip(reduce.getResults(), reduce.getSources()))
    result.replaceAllUsesWith(reshape(emit(source), shapeOf(result.getType())));
}

/// Gives both factors the element type of the result.
void widenFactors(Emitter& emit, DotOp dot) {
  const Type element = dot.getType().getElementType();
  for (OpOperand* factor : {&dot.getAMutable(), &dot.getBMutable()}) {
    Expr x = emit(factor->get());
    if (dot.getTf32()) x = (x.bits() & ~0x1fff).bitcast(element);
    if (!x.isFloat()) x = x.resize(element.getIntOrFloatBitWidth(), /*isSigned=*/true);
    if (getElementTypeOrSelf(x) != element)
      x = emit.make<arith::ExtFOp>(withElementType(x.getType(), element), x);
    factor->set(x);
  }
}

/// One row uses each element of `b` once, so that packing it would not pay.
void multiplyRow(Emitter& emit, DotOp dot) {
  const auto matrix = cast<RankedTensorType>(dot.getB().getType());
  const Type element = matrix.getElementType();
  const Expr column =
      emit.make<BroadcastOp>(matrix, reshape(emit(dot.getA()), {matrix.getDimSize(0), 1}));
  auto sum = ReduceOp::create(emit, matrix.clone({matrix.getDimSize(1)}),
                              ValueRange{column * emit(dot.getB())}, 0);
  dot.replaceAllUsesWith(emit(dot.getAccumulator()) +
                         reshape(emit(sum.getResult(0)), shapeOf(dot.getType())));
  Block* combiner =
      emit.createBlock(&sum.getCombiner(), {}, {element, element}, {dot.getLoc(), dot.getLoc()});
  YieldOp::create(emit,
                  ValueRange{emit(combiner->getArgument(0)) + emit(combiner->getArgument(1))});
}

struct PrepareForCpu : impl::KilnPrepareForCpuBase<PrepareForCpu> {
  void runOnOperation() override {
    Emitter emit(getOperation().getLoc(), &getOperation().front());
    getOperation().walk([&](Operation* op) {
      emit.setInsertionPoint(op);
      emit.setLoc(op->getLoc());
      llvm::TypeSwitch<Operation*>(op)
          .Case<PrefetchOp, AssumeOp>([&](auto) { op->erase(); })
          .Case([&](InlinePtxOp ptx) { ptx.replaceAllUsesWith(ptx.getEquivalent()); })
          .Case([&](ReduceOp reduce) {
            narrowSum(emit, reduce);
            split(emit, reduce);
          })
          .Case([&](DotOp dot) {
            widenFactors(emit, dot);
            if (shapeOf(dot.getType())[0] == 1 && shapeOf(dot.getA().getType())[1] != 1)
              multiplyRow(emit, dot);
          })
          .Case([&](ClusterGatherOp) {
            refuseKernel(op->getLoc()) << "this variant runs in clusters, which need sm_90";
            signalPassFailure();
          });
    });
  }
};

}  // namespace
}  // namespace mlir::kiln
