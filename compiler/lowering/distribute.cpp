#include "compiler/lowering/conversions.h"
#include "compiler/lowering/memory.h"
#include "compiler/lowering/reduction.h"
#include "compiler/passes/passes.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNDISTRIBUTE
#include "compiler/passes/passes.h.inc"

namespace {

/// Builds the body of one thread beside the program that it is made from.
class Distribution {
 public:
  Distribution(func::FuncOp program, Block* entry, const Target& target)
      : program_(program),
        target_(target),
        emit_(program.getLoc(), entry),
        thread_(target.enterKernel(emit_)),
        axes_(program),
        values_(program, axes_, emit_, target, *thread_),
        memory_(emit_, *thread_, values_, axes_) {}

  void run() {
    for (const BlockArgument argument : program_.getArguments()) {
      values_.set(
          argument, 0,
          thread_->argument(argument.getArgNumber(), values_.scalarType(argument.getType())));
    }
    lower(program_.front());
    emit_.setLoc(program_.getLoc());
    thread_->finish();
    LLVM::ReturnOp::create(emit_, ValueRange());
  }

 private:
  void lower(Block& block) {
    for (Operation& op : block.without_terminator()) {
      if (values_.isLazy(&op)) continue;
      if (memory_.needsFinishedLoads(&op)) memory_.finishLoads();
      emit_.setLoc(op.getLoc());
      lower(&op);
    }
    memory_.finishLoads();
  }

  void lower(Operation* op) {
    if (auto load = dyn_cast<LoadOp>(op)) return memory_.startLoad(load);
    if (auto store = dyn_cast<StoreOp>(op)) return memory_.lowerStore(store);
    if (isa<BarrierOp>(op)) return thread_->barrier();

    if (auto loop = dyn_cast<scf::ForOp>(op)) return lowerLoop(loop);

    const Value result = op->getResult(0);
    if (auto sum = dyn_cast<SumOp>(op)) {
      return values_.set(result, 0, lowerSum(sum.getSource(), values_, *thread_));
    }
    if (isa<NarrowOp>(op)) return convertPairs(op, narrow, result);
    if (isa<arith::ExtFOp>(op) && isNarrowFloat(getElementTypeOrSelf(op->getOperand(0)))) {
      return convertPairs(op, widen, op->getOperand(0));
    }
    for (unsigned reg = 0; reg < numRegistersOf(result.getType()); reg += values_.repeats(result)) {
      values_.set(result, reg, values_.compute(op, reg));
    }
  }

  /// Carries each register of each tile.
  void lowerLoop(scf::ForOp loop) {
    const Expr start = values_.get(loop.getLowerBound(), 0);
    const Expr end = values_.get(loop.getUpperBound(), 0);
    const Expr step = values_.get(loop.getStep(), 0);
    auto scalar = scf::ForOp::create(
        emit_, start, end, step, values_.getAll(loop.getInitArgs()),
        [](OpBuilder&, Location, Value, ValueRange) {}, loop.getUnsignedCmp());
    {
      const OpBuilder::InsertionGuard guard(emit_);
      const ThreadValues::Scope scope(values_);
      emit_.setInsertionPointToStart(scalar.getBody());
      values_.setAll(loop.getBody()->getArguments(), scalar.getBody()->getArguments());
      lower(*loop.getBody());
      scf::YieldOp::create(emit_, values_.getAll(loop.getYieldedValues()));
    }
    values_.setAll(loop.getResults(), scalar.getResults());
  }

  void convertPairs(Operation* op, Pair (*convert)(const Target&, const Pair&, FloatType),
                    Value narrowSide) {
    const auto format = cast<FloatType>(getElementTypeOrSelf(narrowSide));
    const Value source = op->getOperand(0);
    const unsigned count = numRegistersOf(source.getType());
    for (unsigned reg = 0; reg < count; reg += 2) {
      const unsigned next = std::min(reg + 1, count - 1);
      const Pair pair =
          convert(target_, {values_.get(source, reg), values_.get(source, next)}, format);
      values_.set(op->getResult(0), next, pair[1]);
      values_.set(op->getResult(0), reg, pair[0]);
    }
  }

  func::FuncOp program_;
  const Target& target_;
  Emitter emit_;
  std::unique_ptr<Thread> thread_;
  AxisAnalysis axes_;
  ThreadValues values_;
  MemoryLowering memory_;
};

struct Distribute : impl::KilnDistributeBase<Distribute> {
  void runOnOperation() override {
    const std::unique_ptr<Target> target = Target::of(getOperation());
    if (!target) return signalPassFailure();
    for (auto program : llvm::make_early_inc_range(getOperation().getOps<func::FuncOp>())) {
      const auto arguments = llvm::map_to_vector(program.getArgumentTypes(), [&](Type type) {
        return isa<PointerType>(type) ? target->pointerType(&getContext()) : type;
      });
      ImplicitLocOpBuilder builder(program.getLoc(), program);
      auto kernel = target->declareKernel(builder, program.getName(), arguments,
                                          numWarpsOf(program) * kWarpSize);
      Distribution(program, kernel.addEntryBlock(builder), *target).run();
      program.erase();
    }
  }
};

}  // namespace
}  // namespace mlir::kiln
