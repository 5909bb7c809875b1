// An analysis runs backwards from the stores, and finds which approximations each value can bear.
//
// A value that is only rounded to 16 bits or fewer bears them all. So do the operands of whatever
// keeps a relative error small, such as a product. Anything that can tell two neighbouring floats
// apart bears none: a wider store, a comparison, `floor` or a cast to an integer.
#include "compiler/passes/passes.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/Iterators.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNRELAXPRECISION
#include "compiler/passes/passes.h.inc"

namespace {

/// A set of the kinds of approximation below.
using Bearable = unsigned;
/// `/` and `sqrt`, to 2 ULP. Their accurate forms are often exact, which a difference would show.
constexpr Bearable kQuotients = 1;
/// Functions whose approximations, like their accurate forms, are off by some f32 ULP. So they do
/// not change by much what a sum loses when its terms cancel.
constexpr Bearable kExponentials = 2;
/// All others, to 2^-14.
constexpr Bearable kCoarse = 4;
constexpr Bearable kAll = kQuotients | kExponentials | kCoarse;

Bearable kindOf(Operation* op) {
  using namespace math;
  if (isa<arith::DivFOp, SqrtOp>(op)) return kQuotients;
  if (isa<ExpOp, Exp2Op, RsqrtOp, SigmoidOp>(op)) return kExponentials;
  return hasApproximation(op) ? kCoarse : 0;
}

/// What an operand can bear if the operation's result can bear `result`, which is not empty.
Bearable throughOperation(Operation* op, Bearable result) {
  using namespace arith;
  using namespace math;
  // After rounding midway, a small error can be a whole step of the narrow type.
  if (isa<ExtFOp>(op) && !getElementTypeOrSelf(op->getOperand(0)).isF32())
    return result & kExponentials;
  if (isa<MulFOp, DivFOp, NegFOp, AbsFOp, SqrtOp, RsqrtOp, MaximumFOp, MinimumFOp, MaxNumFOp,
          MinNumFOp, SelectOp, ExtFOp, TruncFOp, BroadcastOp, ReshapeOp, PermuteOp, ExchangeOp,
          GatherOp, LoadOp, NarrowOp>(op))
    return result;
  // A sum may cancel, as `1 - cos(x)` does, and a logarithm does the same near 1.
  if (isa<AddFOp, SubFOp, FmaOp, DotOp, LogOp, Log2Op, Log10Op, Log1pOp>(op))
    return result == kAll ? kExponentials : result;
  // These multiply a relative error by up to 200, and round anyway.
  if (isa<ExpOp, Exp2Op, ExpM1Op, SinhOp, CoshOp, SigmoidOp, ErfcOp>(op))
    return kQuotients | kExponentials;
  if (isa<TanhOp, ErfOp, AtanOp, AsinhOp, CbrtOp>(op)) return result | kQuotients;
  return 0;
}

/// Whether it is `/` or `sqrt` of the 16-bit types themselves, which round correctly.
bool isNarrowArithmetic(Operation* op) {
  const auto isGiven = [](Value operand) {
    const Value source = withoutBroadcasts(operand);
    return !isa<RankedTensorType>(source.getType()) || source.getDefiningOp<arith::ExtFOp>();
  };
  const auto roundsTo16Bits = [](Operation* user) {
    return isa<NarrowOp>(user) &&
           getElementTypeOrSelf(user->getResult(0)).getIntOrFloatBitWidth() == 16;
  };
  return kindOf(op) == kQuotients && llvm::all_of(op->getOperands(), isGiven) &&
         llvm::any_of(op->getUsers(), roundsTo16Bits);
}

class Precision {
 public:
  explicit Precision(func::FuncOp kernel) {
    // Only what a loop or a reduction carries needs another sweep.
    for (changed_ = true; std::exchange(changed_, false);) {
      kernel.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation* op) {
        for (OpOperand& use : op->getOpOperands()) {
          if (isa<FloatType>(getElementTypeOrSelf(use.get()))) limitTo(use.get(), through(use));
        }
      });
    }
  }

  Bearable of(Value value) const { return bearable_.lookup_or(value, kAll); }

 private:
  void limitTo(Value value, Bearable limit) {
    if ((of(value) & limit) == of(value)) return;
    bearable_[value] = of(value) & limit;
    changed_ = changed_ || isa<BlockArgument>(value);
  }

  Bearable through(OpOperand& use) const {
    Operation* op = use.getOwner();
    const unsigned number = use.getOperandNumber();
    if (isa<StoreOp>(op))
      return getElementTypeOrSelf(use.get()).getIntOrFloatBitWidth() <= 16 ? kAll : 0;
    if (op->hasTrait<OpTrait::IsTerminator>()) return throughRegion(op->getParentOp(), number);
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return throughRegion(op, number - loop.getNumControlOperands());
    if (op->getNumRegions() != 0) return throughRegion(op, number);
    const Bearable result = op->getNumResults() == 1 ? of(op->getResult(0)) : 0;
    return result == 0 ? 0 : throughOperation(op, result);
  }

  /// For what becomes the result of that number.
  Bearable throughRegion(Operation* op, unsigned number) const {
    return llvm::TypeSwitch<Operation*, Bearable>(op)
        .Case([&](scf::IfOp) { return of(op->getResult(number)); })
        // Errors add up from one iteration to the next.
        .Case([&](scf::ForOp loop) {
          return of(loop.getResult(number)) & of(loop.getRegionIterArg(number)) & kExponentials;
        })
        .Case([&](ReduceOp reduce) {
          Region& combiner = reduce.getCombiner();
          return of(reduce.getResult(number)) & of(combiner.getArgument(number)) &
                 of(combiner.getArgument(number + reduce.getNumResults()));
        })
        .Default(Bearable{0});
  }

  DenseMap<Value, Bearable> bearable_;
  bool changed_ = false;
};

struct RelaxPrecision : impl::KilnRelaxPrecisionBase<RelaxPrecision> {
  void runOnOperation() override {
    const Precision precision(getOperation());
    getOperation().walk([&](Operation* op) {
      if (kindOf(op) == 0 || !getElementTypeOrSelf(op->getResult(0)).isF32() ||
          (kindOf(op) & precision.of(op->getResult(0))) == 0 || op->hasAttr(kExactAttr) ||
          isNarrowArithmetic(op))
        return;
      if (auto sigmoid = dyn_cast<SigmoidOp>(op)) return sigmoid.setFast(true);
      op->setAttr("fastmath",
                  arith::FastMathFlagsAttr::get(&getContext(), arith::FastMathFlags::afn));
    });
  }
};

}  // namespace
}  // namespace mlir::kiln
