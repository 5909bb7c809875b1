// Decides which loads of which loops run ahead, in which way, and by how many iterations.
#include "compiler/launch_needs.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining.h"
#include "compiler/passes/sharing.h"
#include "compiler/targets/target.h"
#include "mlir/IR/Matchers.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNPIPELINELOADS
#include "compiler/passes/passes.h.inc"

namespace {

constexpr unsigned kDefaultStages = 3;
/// What the default leaves for moving tiles between threads.
constexpr unsigned kSpareBytes = 32 << 10;

/// 0 if the kernel has not said.
unsigned stagesAskedOf(scf::ForOp loop) {
  const auto asked = loop->getAttrOfType<IntegerAttr>(kNumStagesAttr);
  return asked ? asked.getInt() : 0;
}

/// A load must not run ahead of a write, nor of an atomic or an ordered load that may guard it.
bool mayPipeline(scf::ForOp loop) {
  const auto wanted = [&] { return stagesAskedOf(loop) > 1 || !loop.getOps<ShareOp>().empty(); };
  const auto writes = [](Operation* op) { return failure(isa<StoreOp, AtomicOp>(op)); };
  return stagesAskedOf(loop) != 1 && wanted() && matchPattern(loop.getLowerBound(), m_Zero()) &&
         matchPattern(loop.getStep(), m_One()) &&
         !loop.walk([&](Operation* op) -> WalkResult { return writes(op); }).wasInterrupted();
}

/// The load's `share`, just after it; null if it has none and is to get none.
ShareOp shareOf(LoadOp load, bool create, const AxisAnalysis& axes) {
  OpBuilder builder(load.getContext());
  builder.setInsertionPointAfter(load);
  for (Operation* user : load->getUsers()) {
    if (auto share = dyn_cast<ShareOp>(user)) return share;
  }
  if (!create || shapeOf(load.getType()).empty()) return nullptr;
  return ShareOp::create(builder, load.getLoc(), sharedTypeFor(load, axes), load);
}

/// Whether anything but `own` needs the tile's elements, rather than just another shape of them.
bool isUsedInRegisters(Value tile, ShareOp ignored) {
  return llvm::any_of(tile.getUsers(), [&](Operation* user) {
    return isa<ReshapeOp, PermuteOp>(user) ? isUsedInRegisters(user->getResult(0), ignored)
                                           : user != ignored;
  });
}

void eraseReshapings(Value tile) {
  for (Operation* user : llvm::to_vector(tile.getUsers())) {
    if (isa<ShareOp>(user)) continue;
    eraseReshapings(user->getResult(0));
    user->erase();
  }
}

void leaveOnlyShare(ShareOp share) {
  LoadOp load = loadOf(share);
  share->moveAfter(load);
  if (!isUsedInRegisters(load, share)) return eraseReshapings(load);
  OpBuilder builder(share->getNextNode());
  load.getResult().replaceAllUsesExcept(
      ReadSharedOp::create(builder, load.getLoc(), load.getType(), share), share);
}

struct Plan {
  scf::ForOp loop;
  SmallVector<ShareOp> byTma;
  SmallVector<ShareOp> byThreads;
  unsigned numStages = 0;

  auto all() { return llvm::concat<ShareOp>(byTma, byThreads); }
};

/// The loop's one `dot`, if that only accumulates and reads nothing that an iteration writes.
DotOp dotToLeaveInFlight(Plan& plan) {
  SmallVector<DotOp> dots;
  plan.loop.walk([&](DotOp dot) { dots.push_back(dot); });
  if (dots.size() != 1 || dots[0].getUnit() != DotUnit::wgmma || !onlyAccumulates(dots[0]) ||
      dots[0]->getParentOp() != plan.loop || (!plan.byThreads.empty() && plan.numStages < 3))
    return nullptr;
  const bool isSteady = llvm::all_of(dots[0]->getOperands().take_front(2), [&](Value operand) {
    while (auto view = operand.getDefiningOp<TransposeSharedOp>()) operand = view.getSource();
    auto share = operand.getDefiningOp<ShareOp>();
    return share && (!plan.loop->isAncestor(share) || llvm::is_contained(plan.all(), share));
  });
  return isSteady ? dots[0] : nullptr;
}

class Pipeliner {
 public:
  Pipeliner(func::FuncOp kernel, Abilities abilities) : abilities_(abilities), producer_(kernel) {
    kernel.walk([&](ShareOp share) { usedBytes_ += sharedLayoutOf(share.getType()).slotBytes(); });
  }

  Plan plan(scf::ForOp loop, const AxisAnalysis& axes) {
    Plan plan{loop, {}, {}, stagesAskedOf(loop)};
    // Backwards, as a load that another's address needs has to stay where it is.
    SmallVector<Slice> addresses;
    const auto loads = llvm::to_vector(loop.getOps<LoadOp>());
    for (LoadOp load : llvm::reverse(loads)) {
      if (getElementTypeOrSelf(load.getType()).isInteger(1) ||
          llvm::any_of(addresses, [&](const Slice& slice) { return slice.contains(load); }))
        continue;
      ShareOp share = shareOf(load, plan.numStages != 0, axes);
      if (!share) continue;
      const auto needs = [&](const Slice& slice) {
        return slice.contains(load) || llvm::any_of(plan.all(), [&](ShareOp other) {
                 return slice.contains(loadOf(other));
               });
      };
      if (abilities_.hopper && numMaps_ < dsl::LaunchNeeds::max_tensor_maps &&
          producer_.canCopy(share, axes)) {
        ++numMaps_;
        plan.byTma.insert(plan.byTma.begin(), share);
      } else if (const auto slice = addressesForThreads(share, axes); slice && !needs(*slice)) {
        plan.byThreads.insert(plan.byThreads.begin(), share);
        addresses.push_back(*slice);
      } else if (share->use_empty()) {
        share.erase();
      }
    }
    if (plan.numStages == 0) plan.numStages = stagesThatFit(plan);
    return plan;
  }

  void apply(Plan plan) {
    if (plan.numStages < 2 || (plan.byTma.empty() && plan.byThreads.empty())) return;
    for (const ShareOp share : plan.all()) leaveOnlyShare(share);
    DotOp inFlight = dotToLeaveInFlight(plan);
    if (inFlight) {
      inFlight.setInFlight(true);
      Value result = plan.loop.getResult(inFlight->use_begin()->getOperandNumber());
      OpBuilder builder(plan.loop->getNextNode());
      auto awaited = AwaitDotOp::create(builder, inFlight.getLoc(), result);
      result.replaceAllUsesExcept(awaited, awaited);
    }
    const bool lags = inFlight != nullptr;
    if (!plan.byThreads.empty())
      plan.loop = copyByThreads({plan.loop, plan.byThreads, plan.numStages, lags});
    if (!plan.byTma.empty()) producer_.add({plan.loop, plan.byTma, plan.numStages, lags});
  }

  void finish() { producer_.finish(); }

 private:
  unsigned stagesThatFit(Plan& plan) {
    unsigned bytes = 0;
    for (ShareOp share : plan.all()) bytes += sharedLayoutOf(share.getType()).slotBytes();
    unsigned stages = 1;
    for (; stages < kDefaultStages && usedBytes_ + bytes + kSpareBytes <= abilities_.sharedBytes;
         usedBytes_ += bytes)
      ++stages;
    return stages;
  }

  Abilities abilities_;
  Producer producer_;
  unsigned usedBytes_ = 0;
  unsigned numMaps_ = 0;
};

struct PipelineLoads : impl::KilnPipelineLoadsBase<PipelineLoads> {
  void runOnOperation() override {
    SmallVector<scf::ForOp> loops;
    getOperation().walk([&](scf::ForOp loop) {
      if (mayPipeline(loop)) loops.push_back(loop);
    });
    if (loops.empty()) return;
    const auto target = Target::of(getOperation()->getParentOfType<ModuleOp>());
    if (!target) return signalPassFailure();
    if (!target->abilities().tensorCores) return;

    Pipeliner pipeliner(getOperation(), target->abilities());
    const auto& axes = getAnalysis<AxisAnalysis>();
    // All are planned first, as the analysis knows nothing of what changes.
    for (const Plan& plan :
         llvm::map_to_vector(loops, [&](scf::ForOp loop) { return pipeliner.plan(loop, axes); }))
      pipeliner.apply(plan);
    pipeliner.finish();
    schedulePingPong(getOperation());
  }
};

}  // namespace
}  // namespace mlir::kiln
