#include "compiler/targets/cpu/masks.h"

#include "llvm/ADT/SetVector.h"

namespace mlir::kiln::cpu {
namespace {

Value maskOf(Operation* op) {
  if (auto load = dyn_cast<LoadOp>(op)) return load.getMask();
  if (auto store = dyn_cast<StoreOp>(op)) return store.getMask();
  return {};
}

}  // namespace

RowMasks::RowMasks(TileValues& values, const Sweep& sweep, const Place& place)
    : values_(values), place_(place), length_(int64_t{place.numLanes()} << place.inner.size()) {
  if (place.lanes.empty()) return;
  Emitter& emit = values.emit;
  llvm::SetVector<Value> accessMasks;
  llvm::SetVector<Value> all;
  for (Operation* op : llvm::concat<Operation* const>(sweep.roots, sweep.members)) {
    if (const Value mask = maskOf(op)) accessMasks.insert(mask);
    if (isa<arith::SelectOp>(op)) all.insert(op->getOperand(0));
  }
  all.insert_range(accessMasks);
  bool hasEnd = true;
  for (const Value mask : all) {
    // A choice that holds for a whole row is as likely to be false.
    const Span span = spanOf(mask, place, /*takesUniform=*/accessMasks.contains(mask));
    trueUntil = lesser(trueUntil, span.trueUntil);
    hasEnd = hasEnd && (span.falseFrom || !accessMasks.contains(mask));
    if (!span.falseFrom) continue;
    masks_.push_back(mask);
    falseFrom = falseFrom ? emit.make<arith::MaxUIOp>(falseFrom, span.falseFrom) : span.falseFrom;
  }
  const int64_t lanes = place.numLanes();
  if (trueUntil) trueUntil = emit(trueUntil) & -lanes;
  falseFrom = falseFrom && hasEnd ? (emit(falseFrom) + (lanes - 1)) & -lanes : Value();
}

void RowMasks::assumeTrue(TileValues::Iteration& iteration, unsigned extraBits) const {
  for (const auto& [term, place] : trueTerms_)
    iteration.assume(term, place.widened(extraBits), true);
}

void RowMasks::assumeFalse(TileValues::Iteration& iteration) const {
  for (const Value mask : masks_) iteration.assume(mask, place_, false);
}

Value RowMasks::lesser(Value a, Value b) const {
  return a && b ? values_.emit.make<arith::MinUIOp>(a, b) : a ? a : b;
}

RowMasks::Span RowMasks::spanOf(Value mask, const Place& place, bool takesUniform) {
  if (termsLeft_ == 0) return {};
  --termsLeft_;
  Operation* op = values_.bufferOf(mask) == nullptr ? mask.getDefiningOp() : nullptr;
  const Place compact = place.without(values_.constantBits(mask));
  Span span;
  if (compact.innerBits() == 0 && (compact.laneBits() == 0 || !place.inner.empty())) {
    if (!takesUniform) return {};
    const Expr end = select(allOf(values_.get(mask, compact)),
                            values_.emit.constant(values_.emit.getI64Type(), length_), 0);
    span = {end, compact.laneBits() == 0 ? Value(end) : Value(), true};
  } else if (isa_and_present<arith::AndIOp>(op)) {
    const Span a = spanOf(op->getOperand(0), place, takesUniform);
    const Span b = spanOf(op->getOperand(1), place, takesUniform);
    span = {lesser(a.trueUntil, b.trueUntil), lesser(a.falseFrom, b.falseFrom),
            a.isWhole && b.isWhole};
  } else if (isa_and_present<BroadcastOp, ReshapeOp, PermuteOp>(op)) {
    span = spanOf(op->getOperand(0), place.mapped(*sourceBitsOf(op)), takesUniform);
  } else if (auto compare = dyn_cast_if_present<arith::CmpIOp>(op)) {
    span = spanOf(compare, place);
  }
  if (span.isWhole) trueTerms_.emplace_back(mask, place);
  return span;
}

/// For a comparison of integers that count up along the row with a bound that stands still.
RowMasks::Span RowMasks::spanOf(arith::CmpIOp compare, const Place& place) {
  using enum arith::CmpIPredicate;
  const arith::CmpIPredicate predicate = compare.getPredicate();
  const unsigned varying = place.laneBits() | place.innerBits();
  std::vector<unsigned> bases = place.lanes;
  llvm::append_range(bases, place.inner);
  // Each integer may stand for a run of lanes, as the number of a short row does.
  const auto repeats = std::ranges::find_if(bases, std::identity()) - bases.begin();
  bases.erase(bases.begin(), bases.begin() + repeats);
  const int64_t count = length_ >> repeats;
  for (const unsigned side : {0, 1}) {
    const Value counting = compare->getOperand(side);
    const Value bound = compare->getOperand(1 - side);
    if (predicate == eq || predicate == ne ||
        values_.countingBases(counting, bases) != bases.size() ||
        (varying & ~values_.constantBits(bound)) != 0)
      continue;
    const Place start = place.without(varying);
    const Expr first = values_.get(counting, start);
    if (first.width() < 32) return {};
    const bool isSigned = llvm::is_contained({slt, sle, sgt, sge}, predicate);
    const Expr wraps =
        values_.emit.make<arith::CmpIOp>(isSigned ? slt : ult, first + (count - 1), first);
    const Expr startsTrue = values_.emit.make<arith::CmpIOp>(
        predicate, values_.get(compare.getLhs(), start), values_.get(compare.getRhs(), start));
    const Expr whole = values_.emit.constant(values_.emit.getI64Type(), length_);
    if (llvm::is_contained({slt, sle, ult, ule}, predicate) != (side == 0))
      return {select(startsTrue & ~wraps, whole, 0), {}, true};
    const Expr distance = (values_.get(bound, start) - first).resize(64);
    const int equalLanes = llvm::is_contained({sle, ule, sge, uge}, predicate) ? 1 : 0;
    const Expr end =
        select(startsTrue, select(distance < count, (distance + equalLanes) << repeats, whole), 0);
    return {end, select(wraps, whole, end), true};
  }
  return {};
}

}  // namespace mlir::kiln::cpu
