#include "compiler/lowering/vector_access.h"

#include "compiler/lowering/integers.h"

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
  // Half a vector for certain is better than a whole one with luck. And there is no luck for a
  // stencil's `x + offsets + 1`.
  const bool tries =
      proven * elementBytes < kVectorBytes / 2 && constantTerm(pointers, axes) % possible == 0;
  width = tries ? possible : proven;
  checksAlignment = width > proven;
  if (auto load = dyn_cast<LoadOp>(access); load && width == 1) planBroadcast(load, axes);
}

void VectorPlan::planBroadcast(LoadOp load, const AxisAnalysis& axes) {
  const LinearLayout& layout = layoutOf(load.getType());
  for (unsigned along = 0; along < layout.rank(); ++along) {
    int64_t sharers =
        std::min<int64_t>(layout.run(along), axes.axisOf(load.getPointers(), along).constancy);
    if (load.getOther()) sharers = std::min(sharers, axes.axisOf(load.getOther(), along).constancy);
    if (sharers == 1) continue;
    dim = along;
    width = sharers;
    isBroadcast = true;
  }
}

/// Elements of one contiguous run share an address register and differ by a constant.
Expr VectorAccess::address(unsigned reg) const {
  if (reg == 0 || isBroadcast) return values_->get(pointers_, reg);
  const LinearLayout& layout = layoutOf(pointers_.getType());
  const int64_t contiguity = axes_->axisOf(pointers_, dim).contiguity;
  unsigned base = reg;
  int64_t offset = 0;
  for (const auto [bit, basis] : llvm::enumerate(layout.registers)) {
    const int64_t step = basis[dim];
    if ((reg >> bit & 1) == 0 || step == 0 || step >= contiguity) continue;
    base ^= 1U << bit;
    offset += step;
  }
  const Expr start = values_->get(pointers_, base);
  if (offset == 0) return start;
  Emitter& emit = start.emitter();
  return values_->advance(start, emit.constant(emit.getI64Type(), offset), elementBytes);
}

Value VectorAccess::laneIsLive(unsigned reg) const {
  return mask_ ? Value(areLive(Lanes::One, mask_, reg)) : Value();
}

Value VectorAccess::allAreLive(unsigned first) const {
  return mask_ ? Value(areLive(Lanes::All, mask_, first)) : Value();
}

Value VectorAccess::anyIsLive(unsigned first) const {
  return mask_ ? Value(areLive(Lanes::Any, mask_, first)) : Value();
}

/// Where one side of a comparison counts up and the other stands still, the result changes at most
/// once in a vector. So the lane at one end tells whether all or any are true, and one small count
/// tells it for each lane.
std::optional<Expr> VectorAccess::areLive(Lanes lanes, arith::CmpIOp compare, unsigned reg) const {
  using enum arith::CmpIPredicate;
  if (llvm::is_contained({eq, ne}, compare.getPredicate())) return std::nullopt;
  const unsigned bits = getElementTypeOrSelf(compare.getLhs()).getIntOrFloatBitWidth();
  const auto countsUpAgainst = [&](Value counting, Value bound) {
    return axes_->axisOf(counting, dim).alignedRun(bits) >= width &&
           axes_->axisOf(bound, dim).constancy >= width;
  };
  const bool leftCounts = countsUpAgainst(compare.getLhs(), compare.getRhs());
  if (!leftCounts && !countsUpAgainst(compare.getRhs(), compare.getLhs())) return std::nullopt;
  const bool isLess = llvm::is_contained({slt, sle, ult, ule}, compare.getPredicate());
  const bool startsTrue = isLess == leftCounts;
  if (lanes != Lanes::One)
    return values_->get(compare, reg + (startsTrue == (lanes == Lanes::All) ? width - 1 : 0));
  if (bits != 64 || worksIn32Bits(compare, *axes_)) return std::nullopt;

  const unsigned lane = reg % width;
  const Expr atFirst = values_->get(compare, reg - lane);
  const Expr distance = values_->get(compare->getOperand(leftCounts ? 1 : 0), reg - lane) -
                        values_->get(compare->getOperand(leftCounts ? 0 : 1), reg - lane);
  const bool isStrict = llvm::is_contained({slt, sgt, ult, ugt}, compare.getPredicate());
  const Expr capped = select(distance < width, distance.resize(32), width);
  // How many lanes come before the change. The bound's own lane does for `<=` and for `>`.
  const Expr before =
      select(startsTrue ? atFirst : ~atFirst, capped + (isStrict == startsTrue ? 0 : 1), 0);
  return startsTrue ? before > lane : before < lane + 1;
}

Expr VectorAccess::areLive(Lanes lanes, Value mask, unsigned reg) const {
  if (axes_->axisOf(mask, dim).constancy >= width) return values_->get(mask, reg);
  // It varies along the vector, so the source has that vector too, in neighbouring registers.
  if (auto broadcast = mask.getDefiningOp<BroadcastOp>())
    return areLive(lanes, broadcast.getSource(), values_->sourceRegister(broadcast, reg));
  if (auto conjunction = mask.getDefiningOp<arith::AndIOp>();
      conjunction &&
      (values_->isLazy(conjunction) || conjunction.getRhs().getDefiningOp<arith::CmpIOp>())) {
    const Expr left = areLive(lanes, conjunction.getLhs(), reg);
    return left & areLive(lanes, conjunction.getRhs(), reg);
  }
  if (auto compare = mask.getDefiningOp<arith::CmpIOp>()) {
    if (const std::optional<Expr> result = areLive(lanes, compare, reg)) return *result;
  }
  Expr result = values_->get(mask, reg);
  for (unsigned lane = 1; lanes != Lanes::One && lane < width; ++lane) {
    const Expr live = values_->get(mask, reg + lane);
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
