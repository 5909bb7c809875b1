#include "compiler/passes/layout_groups.h"

#include <map>

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::kiln {
namespace {

constexpr unsigned kSectorBytes = 32;

bool isTile(Value value) { return !shapeOf(value.getType()).empty(); }

ArrayRef<int64_t> extentsOf(Owner owner) {
  const auto tile = dyn_cast<Value>(owner);
  return shapeOf((tile ? tile : cast<Operation*>(owner)->getOperand(0)).getType());
}

int64_t sizeOf(Owner owner) { return ShapedType::getNumElements(extentsOf(owner)); }

}  // namespace

Owner ownerOf(OpOperand& use) {
  Operation* op = use.getOwner();
  const unsigned number = use.getOperandNumber();
  if (auto loop = dyn_cast<scf::ForOp>(op)) return Value(loop.getTiedLoopResult(&use));
  if (auto loop = dyn_cast<scf::WhileOp>(isa<scf::YieldOp>(op) ? op->getParentOp() : op))
    return Value(loop.getBeforeArguments()[number]);
  if (isa<scf::ConditionOp>(op)) return Value(op->getParentOp()->getResult(number - 1));
  if (isa<scf::YieldOp>(op)) return Value(op->getParentOp()->getResult(number));
  if (op->getNumResults() == 0 ||
      isa<BroadcastOp, ReshapeOp, PermuteOp, ReduceOp, HistogramOp, ShareOp, ClusterGatherOp>(op) ||
      (isa<GatherOp, DotOp>(op) && number == 0))
    return op;
  return Value(op->getResult(0));
}

LayoutAttr project(LayoutAttr from, ArrayRef<int64_t> fromShape, const BitMap& map,
                   ArrayRef<int64_t> shape) {
  return LayoutAttr::get(from.getContext(),
                         FlatLayout::of(from.getLayout(), fromShape).project(map).withShape(shape));
}

BitMap resultBitsOf(ReduceOp reduce) {
  const ArrayRef<int64_t> shape = shapeOf(reduce.getSources()[0].getType());
  return dropping(shape, bitsOfDimension(shape, reduce.getAxis()));
}

LayoutGroups::LayoutGroups(ArrayRef<Operation*> operations, const AxisAnalysis& axes,
                           const IndexArithmetic& indexArithmetic)
    : context_(operations.back()->getContext()),
      numWarps_(numWarpsOf(operations.back())),
      axes_(axes),
      indexArithmetic_(indexArithmetic) {
  for (Operation* op : operations) connect(op);
  for (Operation* op : operations) link(op);
  std::multimap<std::pair<int64_t, bool>, Owner, std::greater<>> byPrecedence;
  for (const auto* group : groups_) {
    if (!group->isLeader()) continue;
    const Owner leader = group->getData();
    accesses_[leader] = hottestAccesses(leader);
    byPrecedence.emplace(std::pair(sizeOf(leader), !accesses_[leader].empty()), leader);
  }
  for (Operation* op : operations) {
    if (auto dot = dyn_cast<DotOp>(op)) {
      const Owner leader = groups_.getLeaderValue(Value(dot));
      if (layouts_.try_emplace(leader, dot.getLayoutAttr()).second) products_.push_back(leader);
    }
  }
  for (const Owner leader : products_) spread(leader, layouts_.lookup(leader));
  for (const Owner leader : llvm::make_second_range(byPrecedence)) {
    if (!layouts_.contains(leader)) spread(leader, bestFor(accesses_[leader], extentsOf(leader)));
  }
}

SmallVector<Value> LayoutGroups::tiles() const {
  SmallVector<Value> all;
  for (const auto* member : groups_) {
    if (const auto tile = dyn_cast<Value>(member->getData())) all.push_back(tile);
  }
  return all;
}

void LayoutGroups::connect(Operation* op) {
  for (const OpResult result : op->getResults()) {
    if (!isTile(result)) continue;
    Value same = isa<ReduceOp>(op) ? op->getResult(0) : result;
    if (auto loop = dyn_cast<scf::ForOp>(op))
      same = loop.getRegionIterArg(result.getResultNumber());
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      same = loop.getAfterArguments()[result.getResultNumber()];
    groups_.unionSets(Value(result), same);
  }
  for (OpOperand& use : op->getOpOperands()) {
    if (!isTile(use.get())) continue;
    const Owner owner = ownerOf(use);
    groups_.insert(owner);
    if (!indexArithmetic_.contains(use.get())) groups_.unionSets(owner, use.get());
    // A lane's accesses are in order without a barrier only if one thread makes them all.
    if (isDisjointAccess(op))
      groups_.unionSets(owner, disjoint_.try_emplace(extentsOf(owner), owner).first->second);
  }
}

/// A layout spreads to a smaller tile, but says too little about a larger one.
void LayoutGroups::link(Operation* op) {
  const auto add = [&](Owner from, Owner to, const BitMap& map) {
    from = groups_.getLeaderValue(from);
    to = groups_.getLeaderValue(to);
    links_[from].push_back({to, map});
    if (sizeOf(from) == sizeOf(to)) links_[to].push_back({from, inverse(map)});
  };
  if (const std::optional<BitMap> map = sourceBitsOf(op)) add(Value(op->getResult(0)), op, *map);
  if (auto reduce = dyn_cast<ReduceOp>(op); reduce && isTile(op->getResult(0)))
    add(op, Value(op->getResult(0)), resultBitsOf(reduce));
}

void LayoutGroups::spread(Owner leader, LayoutAttr layout) {
  layouts_[leader] = layout;
  SmallVector<Owner> reached{leader};
  for (size_t next = 0; next < reached.size(); ++next) {
    const Owner from = reached[next];
    for (const Link& link : links_[from]) {
      if (layouts_.contains(link.to)) continue;
      const LayoutAttr offered =
          project(layouts_[from], extentsOf(from), link.map, extentsOf(link.to));
      if (!llvm::all_of(accesses_[link.to], [&](Operation* op) { return coalesces(op, offered); }))
        continue;
      layouts_[link.to] = offered;
      reached.push_back(link.to);
    }
  }
}

/// The group's loads and stores that are in the most loops, and so matter most.
SmallVector<Operation*> LayoutGroups::hottestAccesses(Owner leader) const {
  SmallVector<Operation*> hottest;
  unsigned deepest = 0;
  for (const Owner member : groups_.members(leader)) {
    const auto tile = dyn_cast<Value>(member);
    Operation* op = tile ? tile.getDefiningOp() : cast<Operation*>(member);
    if (op == nullptr || !accessedPointers(op)) continue;
    unsigned depth = 0;
    for (Operation* outer = op; outer != nullptr; outer = outer->getParentOp())
      depth += isa<LoopLikeOpInterface>(outer) ? 1 : 0;
    if (depth > deepest) hottest.clear();
    deepest = std::max(deepest, depth);
    if (depth == deepest) hottest.push_back(op);
  }
  return hottest;
}

bool LayoutGroups::coalesces(Operation* access, LayoutAttr encoding) const {
  const LinearLayout layout = encoding.getLayout();
  // A tile that is smaller than the program costs little, however it is accessed.
  // So does a row or a column beside a product.
  if (layout.redundantThreadBits() != 0 &&
      (layout.numRegisters() <= kVectorBytes / 2 || !products_.empty()))
    return true;
  const Value pointers = accessedPointers(access);
  const unsigned dim = axes_.fastDim(pointers);
  const int64_t length = std::min<int64_t>(axes_.axisOf(pointers, dim).contiguity,
                                           kSectorBytes / pointeeBytes(pointers.getType()));
  for (int64_t step = layout.run(dim); step < length; step *= 2) {
    if (llvm::none_of(layout.lanes, [&](const auto& basis) { return basis[dim] == step; }))
      return false;
  }
  return true;
}

LayoutAttr LayoutGroups::nearest(Operation* access, Owner owner) const {
  const Value pointers = accessedPointers(access);
  const ArrayRef<int64_t> shape = shapeOf(pointers.getType());
  if (!products_.empty()) {
    const FlatLayout shuffled =
        withLongerRuns(FlatLayout::of(layoutFor(owner).getLayout(), shape), shape.back(),
                       kVectorBytes / pointeeBytes(pointers.getType()));
    const auto encoding = LayoutAttr::get(context_, shuffled.withShape(shape));
    if (coalesces(access, encoding)) return encoding;
  }
  return bestFor(access, shape);
}

LayoutAttr LayoutGroups::bestFor(ArrayRef<Operation*> accesses, ArrayRef<int64_t> shape) const {
  // Where accesses disagree, a store has its way: a cache hides less of a scattered one.
  unsigned fastDim = shape.size() - 1;
  std::pair<bool, int64_t> best{false, 1};
  for (Operation* op : accesses) {
    const unsigned dim = axes_.fastDim(accessedPointers(op));
    const int64_t contiguity = axes_.axisOf(accessedPointers(op), dim).contiguity;
    if (const std::pair rank{!onlyReads(op), contiguity}; contiguity > 1 && rank > best) {
      best = rank;
      fastDim = dim;
    }
  }
  int64_t run = 1;
  int64_t longestRun =
      std::max<int64_t>(ShapedType::getNumElements(shape) / (int64_t{numWarps_} * kWarpSize), 1);
  for (Operation* op : accesses) {
    const Value pointers = accessedPointers(op);
    // With mixed dtypes a run can be several vectors. A load may take a 32-byte sector in two
    // halves, as the cache keeps it; a store that does so is a quarter slower.
    const unsigned bytes = isa<LoadOp>(op) ? kSectorBytes : kVectorBytes;
    const int64_t sharers = axes_.axisOf(pointers, fastDim).constancy;
    longestRun = std::min<int64_t>(longestRun, bytes / pointeeBytes(pointers.getType()) * sharers);
    if (!isa<AtomicOp>(op)) run = std::max<int64_t>(run, axes_.usableWidth(pointers, fastDim));
    if (isa<CopyAsyncOp>(op)) run = std::max(run, axes_.axisOf(pointers, fastDim).contiguity);
  }
  // Misaligned stores would be scattered by the vectors that an aligned load asks for.
  unsigned widestStore = 0;
  for (Operation* op : accesses) {
    if (isa<StoreOp>(op) && axes_.axisOf(accessedPointers(op), fastDim).contiguity >= run)
      widestStore = std::max(widestStore, axes_.usableWidth(accessedPointers(op), fastDim));
  }
  if (widestStore == 1) run = 1;
  return LayoutAttr::get(
      context_, LinearLayout::blocked(shape, fastDim, std::min(run, longestRun), numWarps_));
}

}  // namespace mlir::kiln
