#include "compiler/analysis/skippable_work.h"
#include "compiler/lowering/conversions.h"
#include "compiler/lowering/dot.h"
#include "compiler/lowering/effects.h"
#include "compiler/lowering/float_division.h"
#include "compiler/lowering/histogram.h"
#include "compiler/lowering/memory.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/reduction.h"
#include "compiler/lowering/shared_matrix.h"
#include "compiler/passes/passes.h"
#include "compiler/targets/cuda/hopper/cluster.h"
#include "compiler/targets/cuda/hopper/instructions.h"
#include "compiler/targets/cuda/hopper/queues.h"
#include "compiler/targets/cuda/hopper/wgmma.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNDISTRIBUTE
#include "compiler/passes/passes.h.inc"

namespace {

/// Builds the body of one thread beside the program that it is made from.
class Distribution {
 public:
  Distribution(func::FuncOp program, Block* entry, const Target& target,
               const SharedAllocation& allocation, const Roles& roles)
      : program_(program),
        target_(target),
        allocation_(allocation),
        roles_(roles),
        emit_(program.getLoc(), entry),
        thread_(target.enterKernel(emit_)),
        axes_(program),
        skippable_(program, axes_),
        values_(program, axes_, emit_, target, *thread_),
        memory_(emit_, *thread_, values_, axes_),
        clusterBytes_(hopper::Cluster::bytesFor(program)),
        threads_(emit_, *thread_, values_, allocation.totalBytes() + clusterBytes_,
                 target.abilities().sharedBytes),
        queues_(threads_) {
    program.walk([&](DotOp dot) { hasWgmma_ = hasWgmma_ || dot.getUnit() == DotUnit::wgmma; });
  }

  LogicalResult run() {
    for (const BlockArgument argument : program_.getArguments()) {
      values_.set(
          argument, 0,
          thread_->argument(argument.getArgNumber(), values_.scalarType(argument.getType())));
    }
    if (threads_.failed()) return failure();
    queues_.declare(program_, allocation_);
    if (clusterBytes_ != 0) {
      if (!target_.abilities().hopper)
        return refuseKernel(program_.getLoc()) << "this variant runs in clusters, which need sm_90";
      cluster_.emplace(threads_, program_, allocation_.totalBytes());
    }
    {
      const OpBuilder::InsertionGuard guard(emit_);
      lower(program_.front());
    }
    emit_.setLoc(program_.getLoc());
    thread_->finish();
    LLVM::ReturnOp::create(emit_, ValueRange());
    return failure(threads_.failed());
  }

 private:
  void lower(Block& block) {
    for (Operation& op : block) {
      if (values_.isLazy(&op) || skippable_.contains(&op) || op.hasTrait<OpTrait::IsTerminator>())
        continue;
      if (memory_.needsFinishedLoads(&op)) memory_.finishLoads();
      emit_.setLoc(op.getLoc());
      lower(&op);
    }
    memory_.finishLoads();
  }

  void lower(Operation* op) {
    llvm::TypeSwitch<Operation*>(op)
        .Case([&](LoadOp load) { memory_.startLoad(load); })
        .Case([&](StoreOp store) { lowerStore(store); })
        .Case([&](AtomicOp atomic) {
          if (!memory_.addInVectors(atomic)) set(atomic, lowerAtomic(threads_, target_, atomic));
        })
        .Case([&](BarrierOp) { thread_->barrier(); })
        .Case([&](scf::ForOp loop) { lowerLoop(loop); })
        .Case([&](scf::WhileOp loop) { lowerLoop(loop); })
        .Case([&](scf::IfOp branch) { lowerBranch(branch); })
        .Case([&](ReduceOp reduce) { lowerReduce(reduce); })
        .Case([&](HistogramOp histogram) { set(histogram, lowerHistogram(threads_, histogram)); })
        .Case([&](ClusterGatherOp gather) { cluster_->lower(gather); })
        .Case([&](ExchangeOp exchange) { set(exchange, lowerExchange(threads_, exchange)); })
        .Case([&](GatherOp gather) { set(gather, lowerGather(threads_, gather)); })
        .Case([&](ConvertLayoutOp convert) {
          set(convert, convertLayout(threads_, threads_.registersOf(convert.getSource()),
                                     flatLayoutOf(convert.getSource().getType(), op),
                                     flatLayoutOf(convert.getType(), op)));
        })
        .Case([&](PrefetchOp hint) { lowerPrefetch(threads_, hint); })
        .Case([&](PrintOp print) { lowerPrint(threads_, print); })
        .Case([&](AssertOp check) { lowerAssert(threads_, check); })
        .Case([&](AssumeOp promise) {
          LLVM::AssumeOp::create(emit_, values_.get(promise.getCondition(), 0));
        })
        .Default([&](Operation*) { lowerMatrixOperation(op); });
  }

  void lowerMatrixOperation(Operation* op) {
    llvm::TypeSwitch<Operation*>(op)
        .Case([&](DotOp dot) { set(dot, lowerDot(threads_, target_, dot)); })
        .Case([&](AwaitDotOp wait) { set(wait, hopper::lowerAwaitDot(threads_, wait)); })
        .Case([&](RingOp) { place(op); })
        .Case([&](ShareOp share) { lowerShare(share); })
        .Case([&](ReadSharedOp read) {
          set(read,
              SharedMatrix(threads_, read.getSource()).read(flatLayoutOf(read.getType(), op)));
        })
        .Case([&](CopyAsyncOp copy) { memory_.lowerCopy(copy, threads_); })
        .Case([&](CommitCopiesOp) { thread_->commitCopies(); })
        .Case([&](AwaitCopiesOp wait) {
          thread_->awaitCopies(wait.getPending());
          publishMatrices();
        })
        .Case<TensorMapOp, QueueOp>([](auto) {})
        .Case([&](ProducerOp producer) {
          queues_.split(roles_, [&] {
            const ThreadValues::Scope scope(values_);
            lower(*producer.SingleBlock::getBody());
          });
        })
        .Case([&](ReserveOp reserve) { values_.set(reserve, 0, queues_.reserve(reserve)); })
        .Case([&](CopyBlockOp copy) { queues_.copy(copy); })
        .Case([&](AwaitTurnOp turn) { queues_.awaitTurn(turn); })
        .Case([&](PassTurnOp turn) { queues_.passTurn(turn); })
        .Case([&](TakeOp take) { values_.set(take, 0, queues_.take(take)); })
        .Case([&](ReleaseOp release) { queues_.release(release); })
        .Default(
            [&](Operation*) { lowerElementwise(op, 0, numRegistersOf(op->getResultTypes()[0])); });
  }

  void place(Operation* op) {
    values_.set(op->getResult(0), 0, emit_.constant(emit_.getI32Type(), allocation_.offsetOf(op)));
  }

  /// Neighbours share their barriers: one so that the room is free, and one so that it is written.
  void lowerShare(ShareOp share) {
    place(share);
    const Registers elements = threads_.registersOf(share.getSource());
    if (!isa_and_present<ShareOp>(share->getPrevNode())) thread_->barrier();
    SharedMatrix(threads_, share).write(flatLayoutOf(share.getSource().getType(), share), elements);
    if (!isa<ShareOp>(share->getNextNode())) publishMatrices();
  }

  /// Follows the writes to matrices, or the wait for the copies that make them. That wait covers
  /// only a thread's own copies, and the barrier also frees the slot that is refilled next.
  void publishMatrices() {
    if (hasWgmma_) hopper::fenceShared(emit_);
    thread_->barrier();
  }

  void set(Value tile, const Registers& elements) {
    values_.setAll(tile, SmallVector<Value>(elements.begin(), elements.end()));
  }

  void lowerStore(StoreOp store) {
    const ArrayRef<Operation*> work = skippable_.before(store);
    if (work.empty()) return memory_.lowerStore(store);
    memory_.lowerStore(store, [&](unsigned begin, unsigned end) {
      for (Operation* op : work) {
        emit_.setLoc(op->getLoc());
        lowerElementwise(op, begin, end);
      }
    });
  }

  /// Builds the result's registers from `begin` up to `end`.
  void lowerElementwise(Operation* op, unsigned begin, unsigned end) {
    const Value result = op->getResult(0);
    if (isa<NarrowOp>(op)) return convertPairs(op, narrow, result, begin, end);
    if (isa<arith::ExtFOp>(op) && isNarrowFloat(getElementTypeOrSelf(op->getOperand(0))))
      return convertPairs(op, widen, op->getOperand(0), begin, end);
    SmallVector<unsigned> registers;
    for (unsigned reg = begin; reg < end; reg += values_.repeats(result)) registers.push_back(reg);
    if (auto division = dyn_cast<arith::DivFOp>(op); division && !isFast(op)) {
      const auto operand = [&](unsigned index) {
        return llvm::map_to_vector(
            registers, [&](unsigned reg) { return values_.get(op->getOperand(index), reg); });
      };
      const SmallVector<Expr> dividends = operand(0);
      if (const auto quotients = divideByReciprocals(division, dividends, operand(1))) {
        for (const auto [reg, quotient] : llvm::zip(registers, *quotients))
          values_.set(result, reg, quotient);
        return;
      }
    }
    for (const unsigned reg : registers) values_.set(result, reg, values_.compute(op, reg));
  }

  /// Takes each register of the block's arguments, and gives each of what it yields.
  SmallVector<Value> lowerNested(Block& block, ValueRange arguments) {
    const ThreadValues::Scope scope(values_);
    values_.setAll(block.getArguments(), arguments);
    lower(block);
    return values_.getAll(block.getTerminator()->getOperands());
  }

  void lowerIteration(Block& body, ValueRange arguments) {
    threads_.forgetUse();
    scf::YieldOp::create(emit_, lowerNested(body, arguments));
    threads_.forgetUse();
  }

  void lowerLoop(scf::ForOp loop) {
    const Expr start = values_.get(loop.getLowerBound(), 0);
    const Expr end = values_.get(loop.getUpperBound(), 0);
    const Expr step = values_.get(loop.getStep(), 0);
    auto scalar = scf::ForOp::create(
        emit_, start, end, step, values_.getAll(loop.getInitArgs()),
        [](OpBuilder&, Location, Value, ValueRange) {}, loop.getUnsignedCmp());
    const OpBuilder::InsertionGuard guard(emit_);
    emit_.setInsertionPointToStart(scalar.getBody());
    lowerIteration(*loop.getBody(), scalar.getBody()->getArguments());
    values_.setAll(loop.getResults(), scalar.getResults());
  }

  /// It has the form that `repeatWhile` gives.
  void lowerLoop(scf::WhileOp loop) {
    const auto iteration = [&](ValueRange carried) {
      lowerIteration(*loop.getAfterBody(), carried);
    };
    values_.setAll(loop.getResults(),
                   emit_.repeatWhile(values_.getAll(loop.getInits()), iteration));
  }

  void lowerBranch(scf::IfOp branch) {
    const auto side = [&](Block* block) {
      SmallVector<Value> results =
          block != nullptr ? lowerNested(*block, {}) : SmallVector<Value>();
      threads_.forgetUse();
      return results;
    };
    values_.setAll(branch.getResults(), emit_.choose(
                                            values_.get(branch.getCondition(), 0),
                                            [&] { return side(branch.thenBlock()); },
                                            [&] { return side(branch.elseBlock()); }));
  }

  void lowerReduce(ReduceOp reduce) {
    const auto combine = [&](const Element& a, const Element& b) {
      SmallVector<Value> both(a.begin(), a.end());
      both.append(b.begin(), b.end());
      return llvm::map_to_vector<2>(lowerNested(reduce.getCombiner().front(), both),
                                    [&](Value scalar) { return emit_(scalar); });
    };
    const SmallVector<Element> elements = kiln::lowerReduce(threads_, reduce, combine);
    for (const auto [reg, element] : llvm::enumerate(elements)) {
      for (const auto [result, scalar] : llvm::zip(reduce.getResults(), element))
        values_.set(result, reg, scalar);
    }
  }

  void convertPairs(Operation* op, Pair (*convert)(const Machine&, const Pair&, FloatType),
                    Value narrowSide, unsigned begin, unsigned end) {
    const auto format = cast<FloatType>(getElementTypeOrSelf(narrowSide));
    const Value source = op->getOperand(0);
    for (unsigned reg = begin; reg < end; reg += 2) {
      const unsigned next = std::min(reg + 1, end - 1);
      const Pair pair =
          convert(target_, {values_.get(source, reg), values_.get(source, next)}, format);
      values_.set(op->getResult(0), next, pair[1]);
      values_.set(op->getResult(0), reg, pair[0]);
    }
  }

  func::FuncOp program_;
  const Target& target_;
  const SharedAllocation& allocation_;
  const Roles& roles_;
  Emitter emit_;
  std::unique_ptr<Thread> thread_;
  AxisAnalysis axes_;
  SkippableWork skippable_;
  ThreadValues values_;
  MemoryLowering memory_;
  unsigned clusterBytes_;
  Communication threads_;
  Queues queues_;
  std::optional<hopper::Cluster> cluster_;
  bool hasWgmma_ = false;
};

struct Distribute : impl::KilnDistributeBase<Distribute> {
  void runOnOperation() override {
    const std::unique_ptr<Target> target = Target::of(getOperation());
    if (!target) return signalPassFailure();
    for (auto program : llvm::make_early_inc_range(getOperation().getOps<func::FuncOp>())) {
      auto arguments = llvm::map_to_vector(program.getArgumentTypes(), [&](Type type) {
        return isa<PointerType>(type) ? target->pointerType(&getContext()) : type;
      });
      arguments.append(llvm::range_size(program.getOps<TensorMapOp>()),
                       LLVM::LLVMPointerType::get(&getContext()));
      ImplicitLocOpBuilder builder(program.getLoc(), program);
      const SharedAllocation allocation(program);
      const Roles roles(program, allocation.totalBytes());
      const unsigned allWarps = roles.consumerWarps + roles.producerWarps;
      for (const auto& [name, number] : {std::pair(kExtraWarpsAttr, allWarps - numWarpsOf(program)),
                                         std::pair(kMaxRegistersAttr, roles.registersAtEntry)}) {
        if (number != 0) getOperation()->setAttr(name, builder.getI32IntegerAttr(number));
      }
      auto kernel =
          target->declareKernel(builder, program.getName(), arguments, allWarps * kWarpSize);
      if (failed(Distribution(program, kernel.addEntryBlock(builder), *target, allocation, roles)
                     .run()))
        return signalPassFailure();
      program.erase();
    }
  }
};

}  // namespace
}  // namespace mlir::kiln
