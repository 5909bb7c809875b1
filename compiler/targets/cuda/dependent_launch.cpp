#include "compiler/targets/cuda/dependent_launch.h"

#include <mlir/Analysis/SliceAnalysis.h>

#include "compiler/targets/cuda/inline_ptx.h"
#include "compiler/targets/target.h"

namespace mlir::kiln {
namespace {

/// A thread with more loads than this keeps memory busy anyway, and prefetching slows it down.
constexpr size_t kMaxPrefetches = 6;

/// For each multiprocessor, about what memory delivers during the wait. More gains nothing, and
/// costs time when the lines are in the cache already.
constexpr unsigned kPrefetchBytes = 32 << 10;

/// An H200 takes 1.25 ns to note that a program lets the next kernel start, and moves about 5 KiB
/// in that time. Shorter programs say it only in the last wave, as one that ends has said it too.
constexpr unsigned kShortProgramBytes = 6 << 10;
constexpr unsigned kLastPrograms = 2048;

Expr read(Emitter& emit, StringRef name) {
  return callIntrinsic(emit, "nvvm.read.ptx.sreg." + name, emit.getI32Type());
}

Expr positionInPlane(Emitter& emit) {
  const Expr x = read(emit, "ctaid.x");
  const Expr y = read(emit, "ctaid.y");
  return x + y * read(emit, "nctaid.x");
}

Expr isAmongLastPrograms(Emitter& emit) {
  const Expr width = read(emit, "nctaid.x");
  const Expr count = width * read(emit, "nctaid.y");
  return count - positionInPlane(emit) < kLastPrograms + 1;
}

unsigned numThreadsOf(Emitter& emit) {
  return numWarpsOf(emit.getBlock()->getParentOp()) * kWarpSize;
}

/// Whether the loads of the programs up to this one are within `kPrefetchBytes`.
Expr isAmongFirstPrograms(Emitter& emit, ArrayRef<WideLoad> loads) {
  const unsigned bytes =
      numThreadsOf(emit) * llvm::sum_of(llvm::map_range(loads, std::mem_fn(&WideLoad::bytes)));
  // In 256ths, so that programs larger than the allowance have a share of it.
  const Expr programs = (read(emit, "nsmid") * (256 * kPrefetchBytes / bytes)) >> 8;
  const Expr isEarly = positionInPlane(emit) < programs;
  return isEarly & equal(read(emit, "ctaid.z"), 0);
}

/// How likely it is that different programs have different addresses.
enum class Spread : uint8_t {
  None,     ///< It does not depend on the program.
  Divided,  ///< It depends on a quotient or a remainder of its number, as a bias's does.
  Full,
};

Spread spreadOf(Value address) {
  SetVector<Operation*> slice;
  BackwardSliceOptions options;
  options.omitBlockArguments = true;
  options.inclusive = true;
  std::ignore = getBackwardSlice(address, &slice, options);
  DenseSet<Operation*> varying;
  for (Operation* op : slice) {
    auto call = dyn_cast<LLVM::CallIntrinsicOp>(op);
    const auto varies = [&](Value operand) { return varying.contains(operand.getDefiningOp()); };
    if (!(call && call.getIntrin().contains(".ctaid.")) && llvm::none_of(op->getOperands(), varies))
      continue;
    using namespace arith;
    if (isa<ShRUIOp, ShRSIOp, DivUIOp, DivSIOp, RemUIOp, RemSIOp, MulUIExtendedOp>(op))
      return Spread::Divided;
    varying.insert(op);
  }
  return varying.empty() ? Spread::None : Spread::Full;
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
                           const Traffic& traffic, bool triggers) {
  const ArrayRef<WideLoad> loads = traffic.wideLoads;
  const OpBuilder::InsertionGuard guard(emit);
  const Block::iterator firstAccess =
      std::find_if(endOfSetUp != nullptr ? std::next(endOfSetUp->getIterator()) : entry.begin(),
                   entry.end(), mayTouchMemory);
  emit.setInsertionPoint(&entry, firstAccess);
  if (!loads.empty() && loads.size() <= kMaxPrefetches) {
    const Expr early = isAmongFirstPrograms(emit, loads);
    Spread widest = Spread::Divided;
    for (const WideLoad& load : loads) widest = std::max(widest, spreadOf(load.address));
    for (const auto& [address, predicate, bytes] : loads) {
      unsigned budget = 64;
      if (!hoist(address, &*firstAccess, budget) || !hoist(predicate, &*firstAccess, budget))
        continue;
      // Prefetches pass by L1, so those of one weight from many programs would queue for its lines.
      const Expr asks = spreadOf(address) >= widest ? early : equal(positionInPlane(emit), 0);
      InlinePtx ptx(emit);
      const std::string condition = ptx.guard(predicate ? asks & emit(predicate) : asks);
      ptx.emitOrdered(condition + "prefetch.global.L2 [" + ptx.operand(address) + "];");
    }
  }
  InlinePtx(emit).emitOrdered("griddepcontrol.wait;");
  if (!triggers) return;
  const Expr bytes = read(emit, "dynamic_smem_size");
  Expr says = equal(bytes & 1, 0);
  if (traffic.bytes() != 0 && traffic.bytes() * numThreadsOf(emit) < kShortProgramBytes)
    says = says & isAmongLastPrograms(emit);
  InlinePtx trigger(emit);
  trigger.emitOrdered(trigger.guard(says) + "griddepcontrol.launch_dependents;");
}

}  // namespace mlir::kiln
