#include "compiler/analysis/axis_analysis.h"
#include "compiler/passes/passes.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNINSERTBARRIERS
#include "compiler/passes/passes.h.inc"

namespace {

/// An access in which no two lanes have one address, and no two threads one lane.
struct ExclusiveAccess {
  Offsets offsets;
  Attribute layout;
  unsigned elementBytes;

  /// Equal accesses give an address to the same thread if their arguments are identical, and share
  /// no address if they are disjoint.
  friend bool operator==(const ExclusiveAccess&, const ExclusiveAccess&) = default;
};

/// Whether several threads hold one lane, of which only one stores it.
bool needsOwner(Value pointers) {
  return !isa<RankedTensorType>(pointers.getType()) ||
         layoutOf(pointers.getType()).redundantThreadBits() != 0;
}

std::optional<ExclusiveAccess> asExclusive(Value pointers, const AxisAnalysis& axes) {
  if (needsOwner(pointers)) return std::nullopt;
  const auto tile = cast<RankedTensorType>(pointers.getType());
  const std::optional<Offsets> offsets = exclusiveOffsets(pointers, axes);
  if (!offsets) return std::nullopt;
  return ExclusiveAccess{*offsets, tile.getEncoding(), pointeeBytes(tile)};
}

/// The reads, or the writes, since the last barrier.
class Accesses {
 public:
  void add(const std::optional<ExclusiveAccess>& access) {
    if (empty_) common_ = access;
    if (common_ != access) common_.reset();
    empty_ = false;
  }

  bool mayCrossThreads(const std::optional<ExclusiveAccess>& access) const {
    return !empty_ && (!common_ || common_ != access);
  }

  /// Adds a loop's accesses. In another iteration, the same offsets have other values.
  void addIteration(const Accesses& iteration) {
    if (!iteration.empty_) add(std::nullopt);
  }

 private:
  bool empty_ = true;
  /// What all of them are, if they are all equal.
  std::optional<ExclusiveAccess> common_;
};

/// What has happened since the last barrier.
class Pending {
 public:
  /// An atomic's order covers the accesses of the whole program, because barriers are cumulative:
  /// one before it puts all threads' accesses ahead of its release, and one after it puts them
  /// behind its acquire. So an atomic is never exclusive.
  ///
  /// The promise of `DisjointLanes` is about what its stores write. It says nothing of a plain
  /// store to what its loads read, nor of when another program may see its stores.
  bool needsBarrier(Operation* op, const std::optional<ExclusiveAccess>& access) const {
    const bool isWrite = !onlyReads(op);
    if (isExempt(op)) return isWrite ? hasOrdered_ : plainWrites_.mayCrossThreads(access);
    if (writes_.mayCrossThreads(access) || (isWrite && reads_.mayCrossThreads(access))) return true;
    if (ordersOthers(op) && hasExemptWrites_) return true;
    return isWrite && !isDisjointAccess(op) && exemptReads_.mayCrossThreads(access);
  }

  void add(Operation* op, const std::optional<ExclusiveAccess>& access) {
    if (onlyReads(op)) return (isExempt(op) ? exemptReads_ : reads_).add(access);
    hasOrdered_ = hasOrdered_ || ordersOthers(op);
    hasExemptWrites_ = hasExemptWrites_ || isExempt(op);
    if (!isExempt(op)) writes_.add(access);
    if (!isDisjointAccess(op)) plainWrites_.add(access);
  }

  void addIteration(const Pending& iteration) {
    for (const auto member :
         {&Pending::reads_, &Pending::writes_, &Pending::exemptReads_, &Pending::plainWrites_})
      (this->*member).addIteration(iteration.*member);
    hasOrdered_ = hasOrdered_ || iteration.hasOrdered_;
    hasExemptWrites_ = hasExemptWrites_ || iteration.hasExemptWrites_;
  }

 private:
  /// Whether it is disjoint, and each of its lanes is held by one thread.
  static bool isExempt(Operation* op) {
    return isDisjointAccess(op) && !needsOwner(accessedPointers(op));
  }

  /// These two leave out what is exempt.
  Accesses reads_;
  Accesses writes_;
  Accesses exemptReads_;
  /// The writes that are not disjoint.
  Accesses plainWrites_;
  bool hasExemptWrites_ = false;
  bool hasOrdered_ = false;
};

/// Returns what is pending at the block's end.
Pending insertBarriers(Block& block, Pending pending, const AxisAnalysis& axes) {
  OpBuilder builder = OpBuilder::atBlockBegin(&block);
  for (Operation& op : block) {
    if (isa<BarrierOp>(op)) pending = {};
    if (isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op)) {
      // A region follows what is before it, or in a loop its own end, and may not run at all.
      for (int pass = isa<scf::IfOp>(op) ? 1 : 0; pass < 2; ++pass) {
        for (Region& region : op.getRegions()) {
          if (region.empty() || llvm::hasSingleElement(region.front())) continue;
          pending.addIteration(insertBarriers(region.front(), pending, axes));
        }
      }
      builder.setInsertionPointAfter(&op);
    }
    const Value pointers = accessedPointers(&op);
    if (!pointers) continue;
    const std::optional<ExclusiveAccess> access =
        isa<AtomicOp>(op) ? std::nullopt : asExclusive(pointers, axes);
    if (pending.needsBarrier(&op, access)) {
      // As early as it can go: there, warps have not yet drifted apart waiting for their loads.
      BarrierOp::create(builder, op.getLoc());
      pending = {};
    }
    pending.add(&op, access);
    builder.setInsertionPointAfter(&op);
  }
  return pending;
}

struct InsertBarriers : impl::KilnInsertBarriersBase<InsertBarriers> {
  void runOnOperation() override {
    insertBarriers(getOperation().front(), {}, getAnalysis<AxisAnalysis>());
  }
};

}  // namespace
}  // namespace mlir::kiln
