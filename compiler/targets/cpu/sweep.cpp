#include "compiler/targets/cpu/sweep.h"

#include "compiler/lowering/effects.h"
#include "compiler/lowering/lower_maths.h"
#include "compiler/targets/cpu/masks.h"
#include "compiler/targets/cpu/reduction.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"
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

/// Whether any of a block's values may be computed from one of its arguments.
bool dependsOn(ValueRange values, Value argument) {
  llvm::SetVector<Value> reached;
  reached.insert(argument);
  for (size_t i = 0; i < reached.size(); ++i) {
    for (Operation* user : reached[i].getUsers()) {
      // It may come back through memory.
      if (isa<LLVM::StoreOp>(user)) return true;
      reached.insert_range(argument.getParentBlock()->findAncestorOpInBlock(*user)->getResults());
    }
  }
  return llvm::any_of(values, [&](Value x) { return reached.contains(x); });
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
  using Body = function_ref<SmallVector<Value>(TileValues::Iteration&, ValueRange)>;

  Expr number(int64_t value) const { return emit_.constant(emit_.getI64Type(), value); }
  Expr get(Value tile) const { return values_.get(tile, place_); }

  void buildRow(Value counter) {
    const TileValues::Row row(values_, counter);
    const RowMasks masks(values_, sweep_, place_);
    if (place_.inner.empty() && !masks.trueUntil) return void(buildIteration({}));

    firstLoop_ = nullptr;
    SmallVector<Value> carried;
    for (const Reduction& reduction : reductions_) carried.append(reduction.start());
    const Expr length = number(int64_t{place_.numLanes()} << place_.inner.size());
    const bool isMasked = masks.trueUntil != nullptr;
    const unsigned extraBits = extraLaneBits();
    Expr split = length;
    {
      const llvm::SaveAndRestore wide(place_, place_.widened(extraBits));
      if (isMasked) split = emit_(masks.trueUntil) & -int64_t{place_.numLanes()};
      carried =
          loop(number(0), split, carried, [&](TileValues::Iteration& iteration, ValueRange totals) {
            if (isMasked) masks.assumeTrue(iteration, extraBits);
            return buildIteration(totals);
          });
    }
    if (isMasked) {
      const Expr end = masks.falseFrom ? emit_(masks.falseFrom) : length;
      carried = loop(split, end, carried, [&](TileValues::Iteration&, ValueRange totals) {
        return buildIteration(totals);
      });
      if (masks.falseFrom) carried = buildMaskedOff(masks, end, length, carried);
    }
    ValueRange rest = carried;
    for (const Reduction& reduction : reductions_) reduction.finish(takeFor(reduction, rest));
  }

  /// A maths function, or a reduction across lanes, is a chain of instructions that each wait for
  /// the one before. The processor overlaps several chains only if they are interleaved.
  unsigned extraLaneBits() const {
    constexpr unsigned kChains = 4;
    constexpr size_t kLeastInnerBits = 4;
    const auto mayWiden = [](const Reduction& each) {
      return each.isAlongRow() || each.isWithinLanes();
    };
    const bool hasChains = !llvm::all_of(sweep_.members, isInstruction) ||
                           llvm::any_of(reductions_, std::mem_fn(&Reduction::isWithinLanes));
    if (place_.inner.size() < kLeastInnerBits || place_.lanes.empty() || !hasChains ||
        !llvm::all_of(reductions_, mayWiden))
      return 0;
    return std::max<int>(
        llvm::Log2_32(kChains * values_.machine.processor.vectorBytes / sizeof(float)) -
            kVectorBits,
        0);
  }

  SmallVector<Value> loop(Expr begin, Expr end, ValueRange carried, Body body) {
    return buildLoop(begin, end, place_.numLanes(), carried, [&](Expr position, ValueRange totals) {
      if (firstLoop_ == nullptr && !place_.inner.empty())
        firstLoop_ = emit_.getBlock()->getParentOp();
      TileValues::Iteration iteration(values_, position, firstLoop_);
      return body(iteration, totals);
    });
  }

  /// Where all masks are false, the reductions mostly take the same element each time. They then
  /// end as soon as that has changed nothing. LLVM drops the other loop if it writes nothing.
  SmallVector<Value> buildMaskedOff(const RowMasks& masks, Expr begin, Expr end,
                                    SmallVector<Value> carried) {
    if (!reductions_.empty()) {
      carried.insert(carried.begin(), {begin < end, begin});
      carried = emit_.repeatWhile(carried, [&](ValueRange all) {
        TileValues::Iteration iteration(values_, all[0], firstLoop_);
        masks.assumeFalse(iteration);
        SmallVector<Value> next = stepReductions(all.drop_front());
        const Expr position = emit_(all[0]) + place_.numLanes();
        Expr goesOn = position < end;
        if (llvm::all_of(reductions_, std::mem_fn(&Reduction::isAlongRow)) &&
            !dependsOn(next, all[0]))
          goesOn = goesOn & ~haveSameBits(next, all.drop_front());
        next.insert(next.begin(), {goesOn, position});
        scf::YieldOp::create(emit_, next);
      });
      carried.erase(carried.begin());
    }
    loop(begin, end, {}, [&](TileValues::Iteration& iteration, ValueRange) {
      masks.assumeFalse(iteration);
      buildOutputs();
      return SmallVector<Value>();
    });
    return carried;
  }

  Expr haveSameBits(ValueRange a, ValueRange b) const {
    Expr same = emit_.constant(emit_.getI1Type(), 1);
    for (const auto [x, y] : llvm::zip(a, b))
      same = same & allOf(equal(emit_(x).bits(), emit_(y).bits()));
    return same;
  }

  static ValueRange takeFor(const Reduction& reduction, ValueRange& carried) {
    const size_t count = reduction.start().size();
    return std::exchange(carried, carried.drop_front(count)).take_front(count);
  }

  SmallVector<Value> stepReductions(ValueRange carried) const {
    SmallVector<Value> next;
    for (const Reduction& reduction : reductions_)
      next.append(reduction.step(takeFor(reduction, carried), place_));
    return next;
  }

  SmallVector<Value> buildIteration(ValueRange carried) {
    SmallVector<Value> next = stepReductions(carried);
    buildOutputs();
    return next;
  }

  /// It reads all that it needs before it writes anything that it could also read.
  void buildOutputs() {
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
    const Atomic atomic{formOf(op),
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
  Place place_;
  /// What is the same throughout a row is built before it.
  Operation* firstLoop_ = nullptr;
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
