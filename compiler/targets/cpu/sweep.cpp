#include "compiler/targets/cpu/sweep.h"

#include "compiler/lowering/effects.h"
#include "compiler/targets/cpu/masks.h"
#include "compiler/targets/cpu/reduction.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::kiln::cpu {
namespace {

/// The bits that were at the address.
Expr accessAtomically(const Machine& machine, const Atomic& atomic) {
  using Kind = dsl::AtomicForm::Kind;
  constexpr auto kOrder = LLVM::AtomicOrdering::seq_cst;
  Emitter& emit = atomic.address.emitter();
  const unsigned bytes = atomic.value.width() / 8;
  const auto swap = [&](Expr expected, Expr value) {
    return emit.make<LLVM::ExtractValueOp>(
        emit.make<LLVM::AtomicCmpXchgOp>(atomic.address, expected, value, kOrder, kOrder), 0);
  };
  if (atomic.form.kind == Kind::cas) return swap(atomic.expected, atomic.value);
  if (atomic.form.kind == Kind::store) {
    LLVM::StoreOp::create(emit, atomic.value, atomic.address, bytes).setOrdering(kOrder);
    return atomic.value.constant(0);
  }
  auto old = LLVM::LoadOp::create(emit, atomic.value.getType(), atomic.address, bytes);
  old.setOrdering(kOrder);
  if (atomic.form.kind == Kind::load) return emit(old);
  return emit(emit.repeatWhile({emit.constant(emit.getI1Type(), 1), old}, [&](ValueRange guess) {
    const Expr found = swap(emit(guess[0]), updatedBits(machine, atomic, emit(guess[0])));
    scf::YieldOp::create(emit, ValueRange{~equal(found, emit(guess[0])), found});
  })[0]);
}

class SweepBuilder {
 public:
  SweepBuilder(TileValues& values, const Sweep& sweep, const Place& place,
               const SweepOutputs& outputs, bool fuses)
      : values_(values), emit_(values.emit), sweep_(sweep), place_(place), outputs_(outputs) {
    for (const auto [root, results] : llvm::zip(sweep.roots, outputs.results)) {
      if (auto reduce = dyn_cast<ReduceOp>(root))
        reductions_.emplace_back(values, reduce, place, results, fuses);
      if (isa<HistogramOp>(root)) {
        LLVM::MemsetOp::create(emit_, results[0].start, emit_.constant(emit_.getI8Type(), 0),
                               number(results[0].bytes()), /*isVolatile=*/false);
      }
    }
  }

  void build() {
    if (place_.outer.empty()) return buildRow({});
    buildLoop(number(0), number(int64_t{1} << place_.outer.size()), 1, {},
              [&](Expr row, ValueRange) {
                buildRow(row);
                return SmallVector<Value>();
              });
  }

 private:
  using Assume = void (RowMasks::*)(TileValues::Iteration&) const;

  Expr number(int64_t value) const { return emit_.constant(emit_.getI64Type(), value); }
  Expr get(Value tile) const { return values_.get(tile, place_); }

  void buildRow(Value counter) {
    const TileValues::Row row(values_, counter);
    const RowMasks masks(values_, sweep_, place_);
    if (place_.inner.empty() && !masks.trueUntil) return void(buildIteration({}));

    SmallVector<Value> carried;
    for (const Reduction& reduction : reductions_) carried.append(reduction.start());
    Expr begin = number(0);
    Operation* firstLoop = nullptr;
    const auto loopUntil = [&](Value end, Assume assume) {
      carried = buildLoop(begin, emit_(end), place_.numLanes(), carried,
                          [&](Expr position, ValueRange totals) {
                            if (firstLoop == nullptr && !place_.inner.empty())
                              firstLoop = emit_.getBlock()->getParentOp();
                            TileValues::Iteration iteration(values_, position, firstLoop);
                            if (assume != nullptr) (masks.*assume)(iteration);
                            return buildIteration(totals);
                          });
      begin = emit_(end);
    };
    const Value length = number(int64_t{place_.numLanes()} << place_.inner.size());
    if (masks.trueUntil) loopUntil(masks.trueUntil, &RowMasks::assumeTrue);
    loopUntil(masks.falseFrom ? masks.falseFrom : length, nullptr);
    if (masks.falseFrom) loopUntil(length, &RowMasks::assumeFalse);

    ValueRange rest = carried;
    for (const Reduction& reduction : reductions_) reduction.finish(takeFor(reduction, rest));
  }

  static ValueRange takeFor(const Reduction& reduction, ValueRange& carried) {
    const size_t count = reduction.start().size();
    return std::exchange(carried, carried.drop_front(count)).take_front(count);
  }

  /// It reads all that it needs before it writes anything that it could also read.
  SmallVector<Value> buildIteration(ValueRange carried) {
    SmallVector<Value> next;
    for (const Reduction& reduction : reductions_)
      next.append(reduction.step(takeFor(reduction, carried)));
    for (const auto& [tile, buffer] : outputs_.tiles) get(tile);
    for (Operation* root : sweep_.roots) {
      auto store = dyn_cast<StoreOp>(root);
      if (!store || isDropped(store)) continue;
      get(store.getValue());
      values_.addressesOf(store.getPointers(), place_);
    }
    for (const auto [root, results] : llvm::zip(sweep_.roots, outputs_.results)) {
      emit_.setLoc(root->getLoc());
      buildEffect(root, results);
    }
    for (const auto& [tile, buffer] : outputs_.tiles)
      buffer.write(place_, values_.counters, get(tile));
    return next;
  }

  bool isDropped(StoreOp store) const {
    return store.getMask() && constantMask(get(store.getMask())) == false;
  }

  void buildEffect(Operation* root, ArrayRef<Buffer> results) {
    llvm::TypeSwitch<Operation*>(root)
        .Case([&](StoreOp store) { buildStore(store); })
        .Case([&](AtomicOp atomic) {
          results[0].write(place_, values_.counters, buildAtomic(atomic));
        })
        .Case([&](HistogramOp histogram) { count(histogram, results[0]); })
        .Case([&](PrintOp print) { buildPrint(print); })
        .Case([&](AssertOp check) {
          cf::AssertOp::create(emit_, allOf(get(check.getCondition())), check.getMessage());
        });
  }

  void buildStore(StoreOp store) {
    if (isDropped(store)) return;
    const Value mask = values_.getIfAny(store.getMask(), place_);
    const SmallVector<Expr> addresses = values_.addressesOf(store.getPointers(), place_);
    for (const auto [i, address] : llvm::enumerate(addresses)) {
      writeMemory(address, emit_(pieceOf(emit_, get(store.getValue()), i, addresses.size())),
                  pieceOf(emit_, mask, i, addresses.size()));
    }
  }

  Expr buildAtomic(AtomicOp op) {
    const Atomic atomic{dsl::AtomicForm::unpack(op.getForm()),
                        getElementTypeOrSelf(op.getType()),
                        op.getIsUnsigned(),
                        get(op.getPointers()),
                        get(op.getValue()).bits(),
                        get(op.getExpected()).bits()};
    const Value old = emit_.choose(
        get(op.getMask()),
        [&] { return SmallVector<Value>{accessAtomically(values_.machine, atomic)}; },
        [&] { return SmallVector<Value>{atomic.value.constant(0)}; })[0];
    return emit_(old).bitcast(laneTypeOf(op.getType()));
  }

  void count(HistogramOp op, const Buffer& counts) {
    const Expr address = counts.addressOf(get(op.getBins()).resize(64));
    emit_.when(get(op.getMask()),
               [&] { writeMemory(address, readMemory(address, counts.element) + 1); });
  }

  void buildPrint(PrintOp op) {
    SmallVector<Expr> arguments{values_.programId(0), values_.programId(1), values_.programId(2)};
    if (sweep_.like)
      arguments.append(
          coordinatesOf(place_.index(emit_, values_.counters), shapeOf(sweep_.like.getType())));
    for (const Value value : op.getValues()) arguments.push_back(get(value));
    callPrintf(emit_, lineFormatOf(op), arguments);
  }

  TileValues& values_;
  Emitter& emit_;
  const Sweep& sweep_;
  const Place& place_;
  const SweepOutputs& outputs_;
  SmallVector<Reduction, 2> reductions_;
};

}  // namespace

SmallVector<Value> buildLoop(Expr begin, Expr end, int64_t step, ValueRange carried,
                             function_ref<SmallVector<Value>(Expr, ValueRange)> body) {
  Emitter& emit = begin.emitter();
  auto loop = scf::ForOp::create(emit, begin, end, begin.constant(step), carried,
                                 [](OpBuilder&, Location, Value, ValueRange) {});
  const OpBuilder::InsertionGuard guard(emit);
  emit.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(emit, body(emit(loop.getInductionVar()), loop.getRegionIterArgs()));
  return loop.getResults();
}

void buildSweep(TileValues& values, const Sweep& sweep, const Place& place,
                const SweepOutputs& outputs, bool fuses) {
  SweepBuilder(values, sweep, place, outputs, fuses).build();
}

}  // namespace mlir::kiln::cpu
