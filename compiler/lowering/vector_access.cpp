#include "compiler/lowering/vector_access.h"

namespace mlir::kiln {
namespace {

/// The sum of the constant terms of an address, in elements, as far as a few steps show it.
uint64_t constantTerm(Value value, const AxisAnalysis& axes, unsigned steps = 8) {
  if (const std::optional<int64_t> constant = axes.infoOf(value).constant) return *constant;
  Operation* op = value.getDefiningOp();
  if (op == nullptr || steps == 0) return 0;
  const auto of = [&](unsigned index) {
    return constantTerm(op->getOperand(index), axes, steps - 1);
  };
  if (isa<AddPointerOp, arith::AddIOp>(op)) return of(0) + of(1);
  if (isa<arith::SubIOp>(op)) return of(0) - of(1);
  if (auto arange = dyn_cast<ArangeOp>(op)) return arange.getStart();
  return isa<BroadcastOp, ReshapeOp>(op) ? of(0) : 0;
}

}  // namespace

VectorPlan::VectorPlan(Operation* access, const AxisAnalysis& axes) {
  const Value pointers = accessedPointers(access);
  numElements = numRegistersOf(pointers.getType());
  elementBytes = pointeeBytes(pointers.getType());
  if (numElements == 1) return;
  dim = axes.fastDim(pointers);
  const auto possible = static_cast<unsigned>(
      std::min<int64_t>({layoutOf(pointers.getType()).run(dim), kVectorBytes / elementBytes,
                         axes.axisOf(pointers, dim).contiguity}));
  const unsigned proven = std::min(possible, axes.vectorWidth(pointers, dim));
  if (proven < possible && planShift(access, axes, possible)) return;
  // Half a vector for certain is better than a whole one with luck. And there is no luck for a
  // stencil's `x + offsets + 1`.
  const bool tries =
      proven * elementBytes < kVectorBytes / 2 && constantTerm(pointers, axes) % possible == 0;
  width = tries ? possible : proven;
  checksAlignment = width > proven;
  if (auto load = dyn_cast<LoadOp>(access); load && width == 1) planBroadcast(load, axes);
}

bool VectorPlan::planShift(Operation* access, const AxisAnalysis& axes, unsigned possible) {
  const Value pointers = accessedPointers(access);
  if (axes.usableWidth(pointers, dim) < possible || possible * elementBytes < 4) return false;
  const LinearLayout& layout = layoutOf(pointers.getType());
  for (const LinearLayout::Coordinates& basis : layout.lanes) {
    const int64_t step = int64_t{possible} * adjacentLanes;
    if (basis[dim] != step || step >= axes.axisOf(pointers, dim).contiguity) break;
    adjacentLanes *= 2;
  }
  if (auto load = dyn_cast<LoadOp>(access)) {
    // What fills a vector that is masked off is shifted too.
    isShifted = !load.getOther() || axes.axisOf(load.getOther(), dim).constancy >= possible;
  } else {
    isShifted = isa<StoreOp>(access) && adjacentLanes > 1 && layout.redundantThreadBits() == 0;
  }
  if (isShifted) width = possible;
  return isShifted;
}

void VectorPlan::planBroadcast(LoadOp load, const AxisAnalysis& axes) {
  const LinearLayout& layout = layoutOf(load.getType());
  for (unsigned candidate = 0; candidate < layout.rank(); ++candidate) {
    int64_t sharers = std::min<int64_t>(layout.run(candidate),
                                        axes.axisOf(load.getPointers(), candidate).constancy);
    if (load.getOther())
      sharers = std::min(sharers, axes.axisOf(load.getOther(), candidate).constancy);
    if (sharers == 1) continue;
    dim = candidate;
    width = sharers;
    isBroadcast = true;
  }
}

/// Elements of one contiguous run share an address register and differ by a constant.
Expr VectorAccess::address(unsigned reg) const {
  if (reg == 0 || isBroadcast) return values_->get(pointers_, reg);
  const auto [base, offset] = layoutOf(pointers_.getType())
                                  .firstInGroup(reg, dim, axes_->axisOf(pointers_, dim).contiguity);
  const Expr start = values_->get(pointers_, base);
  if (offset == 0) return start;
  Emitter& emit = start.emitter();
  return values_->advance(start, emit.constant(emit.getI64Type(), offset), elementBytes);
}

/// If the last term of an address is a whole number of blocks, the others decide the distance. All
/// the vectors of a row then share that work.
Pair VectorAccess::blockOf(unsigned first, unsigned bytes) const {
  auto sum = pointers_.getDefiningOp<AddPointerOp>();
  const bool isSplit =
      sum && axes_->axisOf(sum.getPointers(), dim).constancy >= width &&
      axes_->axisOf(sum.getOffsets(), dim).divisibilityEvery(width) * elementBytes >= bytes;
  const Expr start = isSplit ? values_->get(sum.getPointers(), first) : address(first);
  Emitter& emit = start.emitter();
  const Expr distance =
      emit.make<LLVM::PtrToIntOp>(emit.getI32Type(), start) & (bytes - elementBytes);
  const Expr block = values_->advance(start, -distance.resize(64), 1);
  return {isSplit ? values_->advance(block, values_->get(sum.getOffsets(), first), elementBytes)
                  : block,
          distance};
}

Value VectorAccess::laneIsLive(unsigned reg) const {
  return mask_ ? Value(values_->get(mask_, reg)) : Value();
}

Value VectorAccess::allAreLive(unsigned first) const {
  return mask_ ? Value(areLive(Lanes::All, mask_, first)) : Value();
}

Value VectorAccess::anyIsLive(unsigned first) const {
  return mask_ ? Value(areLive(Lanes::Any, mask_, first)) : Value();
}

/// The lane at one end of a vector tells whether all or any are true.
std::optional<unsigned> VectorAccess::decidingLane(Lanes lanes, arith::CmpIOp compare) const {
  const std::optional<Threshold> threshold = axes_->thresholdOf(compare, dim);
  if (!threshold || threshold->length < width) return std::nullopt;
  return threshold->startsTrue == (lanes == Lanes::All) ? width - 1 : 0;
}

Expr VectorAccess::areLive(Lanes lanes, Value mask, unsigned first) const {
  if (axes_->axisOf(mask, dim).constancy >= width) return values_->get(mask, first);
  // It varies along the vector, so the source has that vector too, in neighbouring registers.
  if (auto broadcast = mask.getDefiningOp<BroadcastOp>())
    return areLive(lanes, broadcast.getSource(), values_->sourceRegister(broadcast, first));
  if (auto conjunction = mask.getDefiningOp<arith::AndIOp>();
      conjunction &&
      (values_->isLazy(conjunction) || conjunction.getRhs().getDefiningOp<arith::CmpIOp>())) {
    const Expr left = areLive(lanes, conjunction.getLhs(), first);
    return left & areLive(lanes, conjunction.getRhs(), first);
  }
  if (auto compare = mask.getDefiningOp<arith::CmpIOp>()) {
    if (const auto lane = decidingLane(lanes, compare)) return values_->get(mask, first + *lane);
  }
  Expr result = values_->get(mask, first);
  for (unsigned lane = 1; lane < width; ++lane) {
    const Expr live = values_->get(mask, first + lane);
    result = lanes == Lanes::All ? result & live : result | live;
  }
  return result;
}

Value VectorAccess::isWhole(unsigned first, Value vectorAddress) {
  Emitter& emit = values_->threadId().emitter();
  Value whole = allAreLive(first);
  if (checksAlignment) {
    const Expr number = emit.make<LLVM::PtrToIntOp>(emit.getI64Type(), vectorAddress);
    whole = both(emit, whole, equal(number & (vectorBytes() - 1), 0));
  }
  const Value any = anyIsLive(first);
  if (any != whole) partial = either(emit, partial, both(emit, any, ~emit(whole)));
  return whole;
}

Value both(Emitter& emit, Value a, Value b) {
  if (!a || !b) return a ? a : b;
  return emit(a) & emit(b);
}

Value either(Emitter& emit, Value a, Value b) {
  if (!a || !b) return a ? a : b;
  return emit(a) | emit(b);
}

}  // namespace mlir::kiln
