#include "compiler/targets/cpu/plan.h"

#include <map>
#include <set>
#include "compiler/lowering/lower_maths.h"
#include "llvm/ADT/SetVector.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::kiln::cpu {
namespace {

/// A tile that costs no more than this is computed again by each sweep that needs it.
constexpr unsigned kCheap = 6;
/// More roots would spill registers.
constexpr size_t kMaxRoots = 8;

/// A tile is built by recursion over what it depends on, so a longer chain is cut.
constexpr unsigned kMaxDepth = 256;

bool movesElements(Operation* op) { return isa<BroadcastOp, PermuteOp, ExchangeOp>(op); }
bool isEffect(Operation* op) { return isa<AtomicOp, PrintOp, AssertOp, HistogramOp>(op); }
bool isControlFlow(Operation* op) { return isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op); }

bool writesMemory(Operation* op) {
  return op
      ->walk([](Operation* each) {
        return isa<StoreOp, AtomicOp>(each) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

/// The last dimension that has any bits, unless another has more votes.
unsigned winnerOf(ArrayRef<std::pair<unsigned, unsigned>> votes, ArrayRef<int64_t> shape) {
  std::pair<unsigned, unsigned> best{0, 0};
  for (unsigned dim = shape.size(); dim-- > 0 && best.first == 0;)
    best.first = bitsOfDimension(shape, dim);
  for (const auto& [bits, count] : votes) {
    if (count > best.second || (count == best.second && bits < best.first)) best = {bits, count};
  }
  return best.first;
}

}  // namespace

/// Operations and sweeps are numbered by the time at which they run. A sweep runs at its last root.
class BlockPlanner {
 public:
  BlockPlanner(const Planner& planner, Block& block) : planner_(planner) {
    for (Operation& op : block) place(&op);
    for (const auto& [time, step] : steps_) demandOperands(step, time);
    for (const auto& [op, time] : llvm::reverse(lazy_)) decide(op, time);
    for (auto& [time, step] : steps_) release(step, time);
  }

  std::vector<Step> steps() && {
    std::vector<Step> all;
    all.reserve(steps_.size());
    for (auto& [time, step] : steps_) all.push_back(std::move(step));
    return all;
  }

 private:
  using Time = unsigned;
  static constexpr Time kNever = ~0U;

  struct Demand {
    /// The sweeps that need it at their own lanes.
    std::set<Time> sweeps;
    /// When it is first needed in any other way, and when it is last needed at all.
    Time elsewhere = kNever;
    Time last = 0;
  };

  struct Write {
    Operation* op;
    Time time;
  };

  //===--- Roots ------------------------------------------------------------------------------===//

  void place(Operation* op) {
    ++now_;
    if (open_ != kNever && mustFollowOpenSweep(op)) open_ = kNever;
    if (writesMemory(op)) writes_.push_back({op, now_});
    if (isa<StoreOp, ReduceOp>(op)) {
      if (!mayJoin(op)) open_ = kNever;
      return sweepOver(op->getOperand(0)).roots.push_back(op);
    }
    if (isEffect(op)) {
      open_ = kNever;
      steps_[now_].sweep = {
          op->getNumOperands() != 0 ? op->getOperand(0) : Value(), {op}, {}, {}, {}};
    } else if (isControlFlow(op) || isa<DotOp>(op) || op->hasTrait<OpTrait::IsTerminator>()) {
      placeCopies(op);
      open_ = kNever;
      steps_[++now_].op = op;
    } else if (isSingle(op->getResult(0))) {
      steps_[now_].op = op;
    } else if (!planner_.indexArithmetic_.contains(op) || isGathered(op->getResult(0))) {
      lazy_.emplace_back(op, now_);
    }
  }

  static bool isGathered(Value tile) {
    return llvm::any_of(tile.getUses(), [](OpOperand& use) {
      return isa<GatherOp>(use.getOwner()) && use.getOperandNumber() == 0;
    });
  }

  bool mustFollowOpenSweep(Operation* op) const {
    const ArrayRef<Operation*> roots = steps_.at(open_).sweep.roots;
    if (isa<LoadOp>(op) && llvm::any_of(roots, llvm::IsaPred<StoreOp>)) return true;
    const auto isResult = [&](Value x) { return llvm::is_contained(roots, x.getDefiningOp()); };
    // A combiner may use scalars from outside.
    return op
        ->walk([&](Operation* each) {
          return llvm::any_of(each->getOperands(), isResult) ? WalkResult::interrupt()
                                                             : WalkResult::advance();
        })
        .wasInterrupted();
  }

  bool mayJoin(Operation* root) const {
    if (open_ == kNever) return false;
    const ArrayRef<Operation*> roots = steps_.at(open_).sweep.roots;
    return roots.size() < kMaxRoots && llvm::all_of(
                                           roots,
                                           [&](Operation* other) {
                                             return !isa<StoreOp>(root) || !isa<StoreOp>(other) ||
                                                    meetOnlyInLanes(root, other);
                                           });
  }

  /// Whether two accesses can share an address only in the same lane.
  bool meetOnlyInLanes(Operation* a, Operation* b) const {
    if (isa<AtomicOp>(b)) return false;
    if (isDisjointAccess(a) && isDisjointAccess(b)) return true;
    const Value first = accessedPointers(a);
    const Value second = accessedPointers(b);
    const std::optional<Offsets> offsets = exclusiveOffsets(first, planner_.axes_);
    return offsets && offsets == exclusiveOffsets(second, planner_.axes_) &&
           pointeeBytes(first.getType()) == pointeeBytes(second.getType());
  }

  /// The open sweep, which then runs no sooner than now; or a new one if that has another size.
  Sweep& sweepOver(Value tile) {
    ++now_;
    if (open_ != kNever && numElementsOf(steps_[open_].sweep.like) == numElementsOf(tile)) {
      auto moved = steps_.extract(open_);
      moved.key() = now_;
      steps_.insert(std::move(moved));
    } else {
      steps_[now_].sweep.like = tile;
    }
    return steps_[open_ = now_].sweep;
  }

  /// The copies of one size share a sweep, which reads the old lanes of a loop's tiles before it
  /// writes any new ones.
  void placeCopies(Operation* op) {
    SmallVector<OpOperand*> copies;
    for (OpOperand& operand : op->getOpOperands()) {
      if (needsCopy(operand)) copies.push_back(&operand);
    }
    std::ranges::sort(copies, {}, [](OpOperand* copy) {
      return std::pair(-numElementsOf(copy->get()), copy->getOperandNumber());
    });
    for (OpOperand* copy : copies) {
      if (isa<DotOp>(op)) open_ = kNever;
      sweepOver(copy->get()).copies.push_back(copy);
    }
  }

  static bool needsCopy(OpOperand& operand) {
    const Value tile = operand.get();
    if (auto dot = dyn_cast<DotOp>(operand.getOwner()))
      return &operand != &dot.getAccumulatorMutable() || isSingle(tile) || !onlyAccumulates(dot);
    auto dot = tile.getDefiningOp<DotOp>();
    return !isSingle(tile) && tile != carriedArgument(carriedResult(operand)) &&
           !(dot && onlyAccumulates(dot));
  }

  //===--- Buffers ----------------------------------------------------------------------------===//

  void demandInSweep(Value tile, Time sweep) {
    Demand& demand = demands_[tile];
    demand.sweeps.insert(sweep);
    demand.last = std::max(demand.last, sweep);
  }

  void demandElsewhere(Value tile, Time first, Time last) {
    Demand& demand = demands_[tile];
    demand.elsewhere = std::min(demand.elsewhere, first);
    demand.last = std::max(demand.last, last);
  }

  void demandOperands(const Step& step, Time time) {
    for (Operation* root : step.sweep.roots) {
      for (const Value operand : root->getOperands()) demandInSweep(operand, time);
    }
    for (OpOperand* copy : step.sweep.copies) demandInSweep(copy->get(), time);
    if (isa_and_present<GatherOp>(step.op)) demandElsewhere(step.op->getOperand(0), time, time);
    if (step.op == nullptr) return;
    visitUsedValuesDefinedAbove(step.op->getRegions(),
                                [&](OpOperand* use) { demandElsewhere(use->get(), time, time); });
  }

  void decide(Operation* op, Time time) {
    const Value tile = op->getResult(0);
    Demand demand = demands_.lookup(tile);
    const auto firstSweep = [&] { return demand.sweeps.empty() ? kNever : *demand.sweeps.begin(); };
    if (demand.last == 0) return;
    if (planner_.cuts_.contains(tile)) {
      demand.elsewhere = time;
    } else if (movesElements(op) && !isGathered(tile)) {
      return demandElsewhere(op->getOperand(0), std::min(demand.elsewhere, firstSweep()),
                             demand.last);
    } else if (isa<ReshapeOp>(op) && !isGathered(tile) && demand.elsewhere != kNever) {
      demandElsewhere(op->getOperand(0), std::exchange(demand.elsewhere, kNever), demand.last);
    }
    const Time first = firstSweep();
    const auto isTooLate = [&](Time sweep) {
      return isa<LoadOp>(op) && isOverwritten(op, time, sweep);
    };
    if (demand.elsewhere != kNever || llvm::any_of(demand.sweeps, isTooLate) ||
        (demand.sweeps.size() > 1 && planner_.costs_.lookup(tile) > kCheap)) {
      const Time producer = first < demand.elsewhere && !isTooLate(first) ? first : time;
      Sweep& sweep = steps_[producer].sweep;
      if (producer == time) sweep.like = tile;
      sweep.kept.push_back(tile);
      demand.sweeps = {producer};
    }
    for (const Time sweep : demand.sweeps) {
      steps_[sweep].sweep.members.push_back(op);
      for (OpOperand& use : op->getOpOperands()) {
        const bool isMoved =
            use.getOperandNumber() == 0 && (isa<GatherOp>(op) || movesElements(op));
        isMoved ? demandElsewhere(use.get(), sweep, sweep) : demandInSweep(use.get(), sweep);
      }
    }
  }

  /// Whether a write that follows a load could change what that sweep reads for it.
  bool isOverwritten(Operation* load, Time time, Time sweep) const {
    const ArrayRef<Operation*> roots = steps_.at(sweep).sweep.roots;
    for (const auto* write = std::ranges::upper_bound(writes_, time, {}, &Write::time);
         write != writes_.end() && write->time <= sweep; ++write) {
      if (llvm::is_contained(roots, write->op)
              ? !meetOnlyInLanes(load, write->op)
              : !isControlFlow(write->op) || runsBefore(*write, sweep))
        return true;
    }
    return false;
  }

  /// The copies into a loop come between its place and its run.
  bool runsBefore(const Write& loop, Time sweep) const {
    const ArrayRef<OpOperand*> copies = steps_.at(sweep).sweep.copies;
    return copies.empty() || copies.back()->getOwner() != loop.op;
  }

  void release(const Step& step, Time time) {
    SmallVector<Value> tiles(step.sweep.kept);
    for (Operation* root : step.sweep.roots) llvm::append_range(tiles, root->getResults());
    auto dot = dyn_cast_if_present<DotOp>(step.op);
    if (step.op != nullptr && !(dot && onlyAccumulates(dot)))
      llvm::append_range(tiles, step.op->getResults());
    for (const Value tile : tiles) {
      if (!isSingle(tile))
        steps_.at(std::max(demands_.lookup(tile).last, time)).released.push_back(tile);
    }
  }

  const Planner& planner_;
  std::map<Time, Step> steps_;
  Time now_ = 0;
  /// The sweep that further roots may join.
  Time open_ = kNever;
  /// The operations that run only within the sweeps that need them.
  SmallVector<std::pair<Operation*, Time>> lazy_;
  SmallVector<Write> writes_;
  DenseMap<Value, Demand> demands_;
};

Planner::Planner(Operation* kernel, const AxisAnalysis& axes)
    : axes_(axes), indexArithmetic_(kernel) {
  bool hasDot = false;
  DenseMap<Value, unsigned> depths;
  kernel->walk([&](Operation* op) {
    hasDot = hasDot || isa<DotOp>(op);
    if (const Value pointers = accessedPointers(op)) vote(op, votes_[shapeOf(pointers.getType())]);
    if (op->getNumResults() != 1 || isSingle(op->getResult(0))) return;
    const Value tile = op->getResult(0);
    costs_[tile] = costOf(op);
    unsigned depth = 0;
    for (const Value operand : op->getOperands())
      depth = std::max(depth, depths.lookup(operand) + 1);
    if (depth == kMaxDepth) cuts_.insert(tile);
    depths[tile] = depth % kMaxDepth;
  });
  // A dot accumulates along rows.
  if (hasDot) votes_.clear();
}

unsigned Planner::costOf(Operation* op) const {
  const Value tile = op->getResult(0);
  const auto counts = [](const Axis& axis) { return axis.contiguity > 1; };
  if (op->getNumRegions() != 0 || movesElements(op) || isEffect(op) || isa<DotOp>(op) ||
      indexArithmetic_.contains(op) || llvm::any_of(axes_.infoOf(tile).axes, counts))
    return 0;
  const bool isCostly =
      !isInstruction(op) || isa<arith::DivFOp, math::SqrtOp, DivideOp, GatherOp, LookupOp>(op);
  unsigned cost = isCostly ? kCheap + 1 : isa<ReshapeOp>(op) ? 0 : 1;
  for (const Value operand : op->getOperands()) cost += costs_.lookup(operand);
  return std::min(cost, kCheap + 1);
}

void Planner::vote(Operation* access, Votes& votes) const {
  const Value pointers = accessedPointers(access);
  if (!pointers || isSingle(pointers)) return;
  const unsigned dim = axes_.fastDim(pointers);
  const unsigned bits = bitsOfDimension(shapeOf(pointers.getType()), dim);
  if (axes_.axisOf(pointers, dim).contiguity == 1 || bits == 0) return;
  auto* found = std::ranges::find(votes, bits, &Votes::value_type::first);
  ++(found != votes.end() ? *found : votes.emplace_back(bits, 0)).second;
}

Place Planner::orderOf(Value tile) const {
  const ArrayRef<int64_t> shape = shapeOf(tile.getType());
  return Place::traversing(winnerOf(votes_.lookup(shape), shape), numElementsOf(tile), kVectorBits);
}

Place Planner::orderOf(const Sweep& sweep) const {
  if (!sweep.like) return {};
  if (!sweep.roots.empty() && isa<AtomicOp, PrintOp, HistogramOp>(sweep.roots[0]))
    return Place::traversing(0, numElementsOf(sweep.like), 0);
  Votes votes;
  for (Operation* op : llvm::concat<Operation* const>(sweep.roots, sweep.members)) vote(op, votes);
  if (votes.empty()) return orderOf(sweep.like);
  return Place::traversing(winnerOf(votes, {}), numElementsOf(sweep.like), kVectorBits);
}

bool Planner::needsStaging(OpOperand& yielded) const {
  const Value argument = carriedArgument(carriedResult(yielded));
  if (!argument) return false;
  // What is known of a tile is used to read one of its elements for several.
  const auto isKnown = [](const Axis& axis) { return axis.contiguity > 1 || axis.constancy > 1; };
  if (llvm::any_of(axes_.infoOf(argument).axes, isKnown)) return true;
  llvm::SetVector<Operation*> users(argument.user_begin(), argument.user_end());
  for (size_t i = 0; i < users.size(); ++i) {
    Operation* user = users[i];
    if (movesElements(user) || isa<GatherOp>(user)) return true;
    if (user->getNumRegions() == 0 && !isa<DotOp>(user)) users.insert_range(user->getUsers());
  }
  return false;
}

std::vector<Step> Planner::plan(Block& block) const { return BlockPlanner(*this, block).steps(); }

Value carriedResult(OpOperand& operand) {
  Operation* op = operand.getOwner();
  // The first operands are a loop's bounds or its condition.
  const ResultRange results =
      (op->hasTrait<OpTrait::IsTerminator>() ? op->getParentOp() : op)->getResults();
  const unsigned fromEnd = op->getNumOperands() - operand.getOperandNumber();
  return isa<scf::IfOp>(op) || fromEnd > results.size() ? Value()
                                                        : results[results.size() - fromEnd];
}

Value carriedArgument(Value result) {
  Operation* op = result.getDefiningOp();
  if (isa<scf::IfOp>(op)) return {};
  return op->getRegions().back().getArguments().take_back(
      op->getNumResults())[cast<OpResult>(result).getResultNumber()];
}

}  // namespace mlir::kiln::cpu
