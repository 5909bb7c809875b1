#include "compiler/targets/dependent_launch.h"

#include "compiler/targets/inline_ptx.h"
#include "compiler/targets/target.h"

namespace mlir::kiln {
namespace {

/// A thread with more loads than this keeps memory busy anyway, and prefetching slows it down.
constexpr size_t kMaxPrefetches = 6;

/// For each multiprocessor, about what memory delivers during the wait. More gains nothing, and
/// costs time when the lines are in the cache already.
constexpr unsigned kPrefetchBytes = 32 << 10;

/// More than a GPU runs at once, several times over.
constexpr unsigned kLastPrograms = 8192;

Expr read(Emitter& emit, StringRef name) {
  return callIntrinsic(emit, "nvvm.read.ptx.sreg." + name, emit.getI32Type());
}

/// A program that ends has let the next kernel start too, so the others need not say it.
Expr isAmongLastPrograms(Emitter& emit) {
  return read(emit, "nctaid.x") - read(emit, "ctaid.x") < kLastPrograms;
}

/// Whether the loads of the programs up to this one are within `kPrefetchBytes`.
Expr isAmongFirstPrograms(Emitter& emit, ArrayRef<WideLoad> loads) {
  const auto read = [&](StringRef name) { return kiln::read(emit, name); };
  unsigned bytes = numWarpsOf(emit.getBlock()->getParentOp()) * kWarpSize;
  bytes *= llvm::sum_of(llvm::map_range(loads, std::mem_fn(&WideLoad::bytes)));
  // In 256ths, so that programs larger than the allowance have a share of it.
  const Expr programs = (read("nsmid") * (256 * kPrefetchBytes / bytes)) >> 8;
  return (read("ctaid.x") + read("ctaid.y") * read("nctaid.x") < programs) &
         equal(read("ctaid.z"), 0);
}

bool mayTouchMemory(Operation& op) {
  auto ptx = dyn_cast<LLVM::InlineAsmOp>(op);
  return op.getNumRegions() != 0 || (ptx && ptx.getHasSideEffects());
}

/// Moves the computation of `value` before `point`, unless it depends on memory or is long.
bool hoist(Value value, Operation* point, unsigned& budget) {
  Operation* op = value ? value.getDefiningOp() : nullptr;
  if (op == nullptr || op->isBeforeInBlock(point)) return true;
  if (budget == 0 || mayTouchMemory(*op) || !isPure(op)) return false;
  --budget;
  if (!llvm::all_of(op->getOperands(),
                    [&](Value operand) { return hoist(operand, point, budget); })) {
    return false;
  }
  op->moveBefore(point);
  return true;
}

}  // namespace

void insertDependentLaunch(Emitter& emit, Block& entry, Operation* endOfSetUp,
                           ArrayRef<WideLoad> loads, bool triggers) {
  const OpBuilder::InsertionGuard guard(emit);
  const Block::iterator firstAccess =
      std::find_if(endOfSetUp != nullptr ? std::next(endOfSetUp->getIterator()) : entry.begin(),
                   entry.end(), mayTouchMemory);
  emit.setInsertionPoint(&entry, firstAccess);
  if (!loads.empty() && loads.size() <= kMaxPrefetches) {
    const Expr early = isAmongFirstPrograms(emit, loads);
    for (const auto& [address, predicate, bytes] : loads) {
      unsigned budget = 64;
      if (!hoist(address, &*firstAccess, budget) || !hoist(predicate, &*firstAccess, budget))
        continue;
      InlinePtx ptx(emit);
      const std::string condition = ptx.guard(predicate ? early & emit(predicate) : early);
      ptx.emitOrdered(condition + "prefetch.global.L2 [" + ptx.operand(address) + "];");
    }
  }
  InlinePtx(emit).emitOrdered("griddepcontrol.wait;");
  if (!triggers) return;
  const Expr bytes = read(emit, "dynamic_smem_size");
  InlinePtx trigger(emit);
  trigger.emitOrdered(trigger.guard(equal(bytes & 1, 0) & isAmongLastPrograms(emit)) +
                      "griddepcontrol.launch_dependents;");
}

}  // namespace mlir::kiln
