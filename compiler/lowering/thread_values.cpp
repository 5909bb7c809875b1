#include "compiler/lowering/thread_values.h"

#include "compiler/lowering/conversions.h"
#include "compiler/lowering/integers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::kiln {

ThreadValues::ThreadValues(Operation* kernel, const AxisAnalysis& axes, Emitter& emit,
                           const Target& target, Thread& thread)
    : axes_(axes),
      emit_(emit),
      target_(target),
      thread_(thread),
      indexArithmetic_(kernel),
      threadId_(thread.threadId()) {
  if (emit.module()->hasAttr(kPingPongAttr))
    threadId_ = threadId_ & (kWarpsPerGroup * kWarpSize - 1);
  kernel->walk([&](DotOp) { hasDot_ = true; });
}

Type ThreadValues::scalarType(Type type) const {
  const Type element = getElementTypeOrSelf(type);
  if (isa<PointerType>(element)) return target_.pointerType(element.getContext());
  if (isa<SharedType>(element)) return emit_.getI32Type();
  return isNarrowFloat(element) ? emit_.getIntegerType(element.getIntOrFloatBitWidth()) : element;
}

unsigned ThreadValues::repeats(Value value) {
  if (!isa<RankedTensorType>(value.getType())) return 1;
  unsigned& count = repeats_[value];
  if (count != 0) return count;
  const LinearLayout& layout = layoutOf(value.getType());
  for (unsigned dim = 0; dim < layout.rank(); ++dim)
    count = std::max<int64_t>(
        count, std::min<int64_t>(layout.run(dim), axes_.axisOf(value, dim).constancy));
  return count;
}

Expr ThreadValues::get(Value value, unsigned reg) {
  reg = isa<RankedTensorType>(value.getType()) ? reg - reg % repeats(value) : 0;
  if (const Value known = table_.lookup({value, reg})) return emit_(known);
  const Expr element = compute(value.getDefiningOp(), reg);
  set(value, reg, element);
  return element;
}

void ThreadValues::set(Value value, unsigned reg, Value scalar) {
  table_.insert({value, reg}, scalar);
}

SmallVector<Value> ThreadValues::getAll(ValueRange values) {
  SmallVector<Value> scalars;
  for (const Value value : values) {
    for (unsigned reg = 0; reg < numRegistersOf(value.getType()); ++reg)
      scalars.push_back(get(value, reg));
  }
  return scalars;
}

void ThreadValues::setAll(ValueRange values, ValueRange scalars) {
  auto next = scalars.begin();
  for (const Value value : values) {
    for (unsigned reg = 0; reg < numRegistersOf(value.getType()); ++reg) set(value, reg, *next++);
  }
}

Expr ThreadValues::compute(Operation* op, unsigned reg) {
  const Location user = emit_.getLoc();
  emit_.setLoc(op->getLoc());
  const Expr element = build(op, reg);
  emit_.setLoc(user);
  return element;
}

Expr ThreadValues::build(Operation* op, unsigned reg) {
  const Type type = scalarType(op->getResultTypes()[0]);
  const auto operand = [&](unsigned index) { return get(op->getOperand(index), reg); };
  return llvm::TypeSwitch<Operation*, Expr>(op)
      .Case([&](arith::ConstantOp op) { return constant(op); })
      .Case([&](ProgramIdOp op) { return thread_.programId(op.getAxis()).resize(64); })
      .Case([&](NumProgramsOp op) { return thread_.numPrograms(op.getAxis()).resize(64); })
      .Case([&](ConsumerGroupOp) { return thread_.consumerGroup().resize(64); })
      .Case([&](ArangeOp op) { return arange(op, reg); })
      .Case<BroadcastOp, ReshapeOp, PermuteOp>(
          [&](auto) { return get(op->getOperand(0), sourceRegister(op, reg)); })
      .Case([&](ListItemOp) { return emit_.make<LLVM::IntToPtrOp>(type, operand(1)); })
      .Case([&](LookupOp op) { return lookup(op, operand(0)); })
      .Case([&](InlinePtxOp op) { return inlinePtx(op, reg); })
      .Case([&](AddPointerOp op) {
        return advance(operand(0), operand(1), pointeeBytes(op.getType()));
      })
      .Case<PointerCastOp, MultipleOfOp, BlockOp, TransposeSharedOp>(
          [&](auto) { return operand(0); })
      .Case([&](SlotOp op) {
        return operand(0) + operand(1) * sharedLayoutOf(op.getType()).slotBytes();
      })
      .Case([&](arith::BitcastOp) { return operand(0).bitcast(type); })
      .Case([&](ToIntegerOp op) { return toInteger(op, operand(0)); })
      .Default([&](Operation*) { return elementwise(op, reg); });
}

/// An operation that means the same on scalars.
Expr ThreadValues::elementwise(Operation* op, unsigned reg) {
  if (const std::optional<Expr> counted = countFromNeighbour(op, reg)) return *counted;
  if (const std::optional<Expr> compared = compareByDistance(op, reg)) return *compared;
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return get(x, reg); });
  if (auto division = dyn_cast<DivideOp>(op)) return divideIntegers(division, operands, axes_);

  const Type type = scalarType(op->getResultTypes()[0]);
  const bool narrows = worksIn32Bits(op, axes_);
  const bool narrowsResult = narrows && type.isInteger(64);
  OperationState state(op->getLoc(), op->getName());
  for (const Expr x : operands) state.addOperands(narrows && x.width() == 64 ? lowHalf(x) : x);
  state.addTypes(narrowsResult ? emit_.getI32Type() : type);
  Operation* scalar = emit_.OpBuilder::create(state);
  if (op->getPropertiesStorageSize() != 0) scalar->copyProperties(op->getPropertiesStorage());
  const Expr result = emit_(scalar->getResult(0));
  return narrowsResult ? result.resize(64, !axes_.infoOf(op->getResult(0)).activeBits) : result;
}

/// A remainder that counts up through a vector takes one division for all of it.
std::optional<Expr> ThreadValues::countFromNeighbour(Operation* op, unsigned reg) {
  const Value result = op->getResult(0);
  if (reg == 0 || !isa<DivideOp, arith::RemSIOp, arith::RemUIOp>(op)) return std::nullopt;
  const LinearLayout& layout = layoutOf(result.getType());
  for (unsigned dim = 0; dim < layout.rank(); ++dim) {
    const unsigned step =
        reg % std::min<int64_t>(layout.run(dim), axes_.axisOf(result, dim).contiguity);
    if (step != 0) return get(result, reg - step) + step;
  }
  return std::nullopt;
}

/// For a mask such as `offsets < n` in 64 bits, a thread finds once how far its first lane is from
/// the bound. Each further lane is then one comparison in 32 bits. Beside a `dot`, the registers
/// that hold the distances cost more than that saves.
std::optional<Expr> ThreadValues::compareByDistance(Operation* op, unsigned reg) {
  auto compare = dyn_cast<arith::CmpIOp>(op);
  if (reg == 0 || !compare || hasDot_ || !getElementTypeOrSelf(compare.getLhs()).isInteger(64) ||
      worksIn32Bits(op, axes_))
    return std::nullopt;
  if (compare.getPredicate() == arith::CmpIPredicate::eq) return equalByDistance(compare, reg);
  const LinearLayout& layout = layoutOf(compare.getType());
  for (unsigned dim = 0; dim < layout.rank(); ++dim) {
    // The ends of a few vectors, which the main path tests, are not worth that set-up.
    const unsigned run = layout.run(dim);
    const bool isInside = run >= 8 && (reg + 1) % run > 1;
    const std::optional<Threshold> threshold = axes_.thresholdOf(compare, dim);
    if (!threshold || (!isInside && layout.numRegisters() / run < 4)) continue;
    const auto [first, offset] = layout.firstInGroup(reg, dim, threshold->length);
    if (offset == 0) continue;

    const Expr bound = get(threshold->bound, first);
    const Expr distance = bound - get(threshold->counting, first);
    const Expr capped =
        select(distance < threshold->length, distance.resize(32), threshold->length);
    const Expr atFirst = get(compare, first);
    const Expr lanesBefore =
        select(threshold->startsTrue ? atFirst : ~atFirst, capped + threshold->includesBound, 0);
    return threshold->startsTrue ? lanesBefore > offset : lanesBefore < offset + 1;
  }
  return std::nullopt;
}

/// The same for `positions == target`.
std::optional<Expr> ThreadValues::equalByDistance(arith::CmpIOp compare, unsigned reg) {
  const LinearLayout& layout = layoutOf(compare.getType());
  for (unsigned dim = 0; dim < layout.rank(); ++dim) {
    for (const unsigned side : {0, 1}) {
      const Value counting = compare->getOperand(side);
      const Value target = compare->getOperand(1 - side);
      const int64_t length =
          std::min(axes_.axisOf(counting, dim).contiguity, axes_.axisOf(target, dim).constancy);
      const auto [first, offset] = layout.firstInGroup(reg, dim, length);
      if (offset == 0) continue;
      const Expr wanted = get(target, first);
      const Expr distance = wanted - get(counting, first);
      return equal(select(distance < length, distance.resize(32), length), offset);
    }
  }
  return std::nullopt;
}

Expr ThreadValues::constant(arith::ConstantOp op) {
  if (!isNarrowFloat(op.getType())) return emit_.constant(op.getValue());
  const APInt bits = cast<FloatAttr>(op.getValue()).getValue().bitcastToAPInt();
  return emit_.constant(scalarType(op.getType()), bits.getZExtValue());
}

Expr ThreadValues::arange(ArangeOp op, unsigned reg) {
  const LinearLayout& layout = layoutOf(op.getType());
  // A thread's bits and a register's never overlap, so their xor is a sum.
  if (reg != 0) return get(op, 0) + layout.apply(reg, 0)[0];
  return threadCoordinate(layout, 0).resize(64) + op.getStart();
}

unsigned ThreadValues::sourceRegister(Operation* op, unsigned reg) {
  if (reg == 0 || !isa<RankedTensorType>(op->getOperand(0).getType())) return 0;
  std::vector<unsigned>& bases = sourceRegisters_[op];
  if (bases.empty()) {
    const FlatLayout source = flatLayoutOf(op->getOperand(0).getType(), op);
    const BitMap map = *sourceBitsOf(op);
    for (const unsigned basis : flatLayoutOf(op->getResultTypes()[0], op).registers)
      bases.push_back(source.registerOf(combineBases(map, basis)));
  }
  return combineBases(bases, reg);
}

Expr ThreadValues::toInteger(ToIntegerOp op, Expr x) {
  const Type type = scalarType(op.getType());
  auto rounded = x.getDefiningOp<math::RoundEvenOp>();
  if (const std::optional<Expr> result =
          target_.toInteger(rounded ? emit_(rounded.getOperand()) : x, type.getIntOrFloatBitWidth(),
                            op.getIsUnsigned(), rounded != nullptr))
    return *result;
  return callIntrinsic(emit_, op.getIsUnsigned() ? "fptoui.sat" : "fptosi.sat", type, x);
}

Expr ThreadValues::lookup(LookupOp op, Expr index) {
  const Type type = scalarType(op.getType());
  const unsigned bytes = llvm::divideCeil(type.getIntOrFloatBitWidth(), 8);
  const Expr table = constantBytes(emit_, op.getTable(), target_.pointerType(op.getContext()));
  const Expr entry =
      emit_.make<LLVM::LoadOp>(emit_.getIntegerType(8 * bytes), advance(table, index, bytes));
  return entry.resize(type.getIntOrFloatBitWidth()).bitcast(type);
}

Expr ThreadValues::inlinePtx(InlinePtxOp op, unsigned reg) {
  const auto inputs =
      llvm::map_to_vector(op.getInputs(), [&](Value input) { return get(input, reg); });
  const std::optional<Expr> result =
      target_.inlinePtx(emit_, op.getText(), scalarType(op.getType()), inputs);
  return result ? *result : get(op.getEquivalent(), reg);
}

Expr ThreadValues::threadCoordinate(const LinearLayout& layout, unsigned dim) {
  const LinearLayout::Bases bases = layout.threads();
  Expr coordinate = threadId_.constant(0);
  // Bits whose bases double from one to the next move together, as one field.
  for (unsigned first = 0, end = 0; first < bases.size(); first = end) {
    const int64_t step = bases[first][dim];
    for (end = first + 1; end < bases.size() && bases[end][dim] == step << (end - first);) ++end;
    if (step != 0)
      coordinate = coordinate | ((threadId_ >> first) & ((1 << (end - first)) - 1)) * step;
  }
  return coordinate;
}

Expr ThreadValues::advance(Expr pointer, Expr offset, unsigned bytes) {
  // Not `inbounds`: a masked-off lane may point anywhere.
  return emit_.make<LLVM::GEPOp>(pointer.getType(), emit_.getIntegerType(8 * bytes), pointer,
                                 ValueRange{offset});
}

}  // namespace mlir::kiln
