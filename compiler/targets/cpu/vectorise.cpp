// The CPU's lowering: a program runs on one thread, as a sequence of sweeps; see plan.h.
#include "compiler/interface.h"
#include "compiler/passes/passes.h"
#include "compiler/targets/cpu/dot.h"
#include "compiler/targets/cpu/sweep.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNVECTORISE
#include "compiler/passes/passes.h.inc"

namespace {

using namespace cpu;

constexpr int64_t kMaxBufferBytes = 1 << 30;

SmallVector<Value> singlesAmong(ValueRange tiles) {
  return llvm::filter_to_vector(tiles, isSingle);
}

/// Builds the body of the host's function beside the program that it is made from.
class Vectorisation {
 public:
  Vectorisation(func::FuncOp program, Block* entry, const CpuMachine& machine, bool fuses)
      : program_(program),
        fuses_(fuses),
        emit_(program.getLoc(), entry),
        axes_(program),
        planner_(program, axes_),
        values_(emit_(entry->getArgument(1)), machine, axes_),
        buffers_(readMemory(
            byteAfter(emit_(entry->getArgument(1)), offsetof(dsl::HostProgram, shared_memory)),
            entry->getArgument(1).getType())) {
    for (const BlockArgument argument : program.getArguments()) {
      values_.singles[argument] =
          readMemory(byteAfter(emit_(entry->getArgument(0)), 8 * size_t{argument.getArgNumber()}),
                     laneTypeOf(argument.getType()));
    }
  }

  /// Gives the bytes that a program needs for its buffers.
  int64_t run() {
    lower(program_.front());
    LLVM::ReturnOp::create(emit_, ValueRange());
    return buffers_.totalBytes();
  }

 private:
  /// Gives the single values that the block yields.
  SmallVector<Value> lower(Block& block) {
    for (const Step& step : planner_.plan(block)) {
      step.op != nullptr ? lower(step.op) : lower(step.sweep);
      for (const Value tile : step.released) buffers_.release(take(tile.getAsOpaquePointer()));
    }
    return getAll(block.getTerminator()->getOperands());
  }

  void lower(Operation* op) {
    emit_.setLoc(op->getLoc());
    llvm::TypeSwitch<Operation*>(op)
        .Case([&](scf::ForOp loop) { lowerLoop(loop); })
        .Case([&](scf::WhileOp loop) { lowerLoop(loop); })
        .Case([&](scf::IfOp branch) { lowerBranch(branch); })
        .Case([&](DotOp dot) { lowerDot(dot); })
        .Case<scf::YieldOp, func::ReturnOp>([&](auto) { copyStagedTiles(op); })
        .Default([&](Operation*) {
          const TileValues::Row scope(values_, {});
          const Expr result = values_.compute(op);
          values_.singles[op->getResult(0)] = result;
        });
  }

  void lower(const Sweep& sweep) {
    if (sweep.like) emit_.setLoc(sweep.like.getLoc());
    SweepOutputs outputs;
    SmallVector<std::pair<Value, Buffer>> made;
    const auto allocate = [&](Value tile) {
      return made.emplace_back(tile, buffers_.allocate(tile.getType(), planner_.orderOf(tile)))
          .second;
    };
    for (Operation* root : sweep.roots)
      outputs.results.push_back(llvm::map_to_vector<2>(root->getResults(), allocate));
    for (OpOperand* copy : sweep.copies)
      outputs.tiles.emplace_back(copy->get(), destinationOf(*copy));
    for (const Value tile : sweep.kept) outputs.tiles.emplace_back(tile, allocate(tile));
    buildSweep(values_, sweep, planner_.orderOf(sweep), outputs, fuses_);
    for (const auto& [tile, buffer] : made) define(tile, buffer);
  }

  void define(Value tile, const Buffer& buffer) {
    if (isSingle(tile)) {
      values_.singles[tile] = buffer.read({}, {});
    } else {
      values_.buffers.insert_or_assign(tile.getAsOpaquePointer(), buffer);
    }
  }

  /// `key` is a tile, or an operand that has a copy of its own.
  Buffer take(const void* key) { return values_.buffers.extract(key).mapped(); }

  Buffer destinationOf(OpOperand& copy) {
    Operation* user = copy.getOwner();
    if (isa<DotOp>(user))
      return allocateFor(&copy, copy.get(), packedOrder(copy, values_.machine.processor));
    const Value result = carriedResult(copy);
    if (!isa<scf::YieldOp>(user))
      return allocateFor(result.getAsOpaquePointer(), result, planner_.orderOf(result));
    return planner_.needsStaging(copy) ? allocateFor(&copy, result, planner_.orderOf(result))
                                       : *values_.bufferOf(result);
  }

  Buffer allocateFor(const void* key, Value like, const Place& order) {
    return values_.buffers.emplace(key, buffers_.allocate(like.getType(), order)).first->second;
  }

  void copyStagedTiles(Operation* terminator) {
    for (OpOperand& operand : terminator->getOpOperands()) {
      if (!values_.buffers.contains(&operand)) continue;
      const Buffer staged = take(&operand);
      LLVM::MemcpyOp::create(emit_, values_.bufferOf(carriedResult(operand))->start, staged.start,
                             emit_.constant(emit_.getI64Type(), staged.bytes()),
                             /*isVolatile=*/false);
      buffers_.release(staged);
    }
  }

  void lowerDot(DotOp dot) {
    const Buffer a = take(&dot.getAMutable());
    const Buffer b = take(&dot.getBMutable());
    OpOperand& accumulator = dot.getAccumulatorMutable();
    const Buffer result = values_.buffers.contains(&accumulator)
                              ? take(&accumulator)
                              : *values_.bufferOf(accumulator.get());
    buildDot(dot, a, b, result, values_.machine.processor);
    define(dot, result);
    buffers_.release(a);
    buffers_.release(b);
  }

  SmallVector<Value> getAll(ValueRange tiles) {
    return llvm::map_to_vector(singlesAmong(tiles),
                               [&](Value tile) { return values_.singles.at(tile); });
  }

  void setAll(ValueRange tiles, ValueRange scalars) {
    for (const auto [tile, scalar] : llvm::zip_equal(singlesAmong(tiles), scalars))
      values_.singles[tile] = scalar;
  }

  /// A loop's body has its tiles in the buffers of its results.
  SmallVector<Value> lowerBody(Operation* loop, ValueRange arguments) {
    Block& body = loop->getRegions().back().front();
    setAll(body.getArguments(), arguments);
    for (const Value result : loop->getResults()) {
      if (!isSingle(result)) define(carriedArgument(result), *values_.bufferOf(result));
    }
    return lower(body);
  }

  void lowerLoop(scf::ForOp loop) {
    setAll(loop.getResults(), emit_.repeat(values_.get(loop.getUpperBound()),
                                           getAll(loop.getInitArgs()), [&](ValueRange arguments) {
                                             scf::YieldOp::create(emit_,
                                                                  lowerBody(loop, arguments));
                                           }));
  }

  void lowerLoop(scf::WhileOp loop) {
    setAll(loop.getResults(), emit_.repeatWhile(getAll(loop.getInits()), [&](ValueRange carried) {
      scf::YieldOp::create(emit_, lowerBody(loop, carried));
    }));
  }

  void lowerBranch(scf::IfOp branch) {
    for (const Value result : branch.getResults()) {
      if (!isSingle(result))
        allocateFor(result.getAsOpaquePointer(), result, planner_.orderOf(result));
    }
    const auto side = [&](Block* block) {
      return block != nullptr ? lower(*block) : SmallVector<Value>();
    };
    setAll(branch.getResults(),
           emit_.choose(
               values_.get(branch.getCondition()), [&] { return side(branch.thenBlock()); },
               [&] { return side(branch.elseBlock()); }));
  }

  func::FuncOp program_;
  bool fuses_;
  Emitter emit_;
  AxisAnalysis axes_;
  Planner planner_;
  TileValues values_;
  Buffers buffers_;
};

struct Vectorise : impl::KilnVectoriseBase<Vectorise> {
  using Base::Base;

  void runOnOperation() override {
    const std::unique_ptr<CpuMachine> machine = CpuMachine::of(getOperation());
    if (!machine) return signalPassFailure();
    for (auto program : llvm::make_early_inc_range(getOperation().getOps<func::FuncOp>())) {
      ImplicitLocOpBuilder builder(program.getLoc(), program);
      Block* entry = declareHostKernel(builder, program.getName()).addEntryBlock(builder);
      const int64_t bytes = Vectorisation(program, entry, *machine, fuses).run();
      if (bytes > kMaxBufferBytes) {
        refuseKernel(program.getLoc()) << "the kernel's tiles take " << (bytes >> 20)
                                       << " MiB at once, but the limit on cpu is "
                                       << (kMaxBufferBytes >> 20) << " MiB; use smaller tiles";
        return signalPassFailure();
      }
      getOperation()->setAttr(kDynamicSharedAttr,
                              builder.getI32IntegerAttr(static_cast<int>(bytes)));
      program.erase();
    }
  }
};

}  // namespace
}  // namespace mlir::kiln
