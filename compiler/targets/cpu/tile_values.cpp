#include "compiler/targets/cpu/tile_values.h"

#include "compiler/interface.h"
#include "compiler/lowering/conversions.h"
#include "compiler/targets/cpu/elementwise.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::kiln::cpu {
namespace {

/// Shorter runs are gathered, unless they are as few.
constexpr unsigned kLeastRun = 4;

SmallVector<unsigned> usedLanes(const Place& place) {
  return llvm::filter_to_vector(place.lanes, [](unsigned basis) { return basis != 0; });
}

/// The distance in the row-major index between neighbours along a dimension.
int64_t stepAlong(ArrayRef<int64_t> shape, unsigned dim) {
  return ShapedType::getNumElements(shape.drop_front(dim + 1));
}

}  // namespace

Value pieceOf(Emitter& emit, Value x, size_t piece, size_t count) {
  if (!x) return x;
  const unsigned run = lanesOf(x) / count;
  return pickLanes(emit(x), run, [&](unsigned lane) { return piece * run + lane; });
}

TileValues::Iteration::Iteration(TileValues& values, Value counter, Operation* hoistTo)
    : values_(values), hoistTo_(hoistTo) {
  values.counters.inner = counter;
  values.iteration_ = this;
}

void TileValues::Iteration::assume(Value mask, const Place& place, bool isTrue) {
  const Place compact = place.without(values_.constantBits(mask));
  known_[{mask.getAsOpaquePointer(), compact}] =
      values_.emit.constant(withLanes(values_.emit.getI1Type(), compact.numLanes()), isTrue);
}

const Buffer* TileValues::bufferOf(Value tile) const {
  const auto found = buffers.find(tile.getAsOpaquePointer());
  return found != buffers.end() ? &found->second : nullptr;
}

unsigned TileValues::constantBits(Value tile) {
  if (isSingle(tile)) return ~0U;
  const auto [entry, isNew] = constantBits_.try_emplace(tile, 0);
  const ArrayRef<int64_t> shape = shapeOf(tile.getType());
  for (unsigned dim = 0; isNew && dim < shape.size(); ++dim) {
    const int64_t step = stepAlong(shape, dim);
    entry->second |= (std::min(axes.axisOf(tile, dim).constancy, shape[dim]) - 1) * step;
  }
  return entry->second;
}

size_t TileValues::countingBases(Value tile, ArrayRef<unsigned> bases) const {
  const ArrayRef<int64_t> shape = shapeOf(tile.getType());
  size_t count = 0;
  for (unsigned dim = 0; dim < shape.size() && count == 0; ++dim) {
    const int64_t step = stepAlong(shape, dim);
    const int64_t run = std::min(axes.axisOf(tile, dim).contiguity, shape[dim]);
    while (count < bases.size() && bases[count] == step << count && 1 << count < run) ++count;
  }
  return count;
}

Expr TileValues::get(Value tile, const Place& place) {
  const Place compact = place.without(constantBits(tile));
  return spread(getCompact(tile, compact), compact, place);
}

Expr TileValues::getCompact(Value tile, const Place& place) {
  const std::pair key(static_cast<const void*>(tile.getAsOpaquePointer()), place);
  auto& known = iteration_ != nullptr ? iteration_->known_ : rowValues_;
  if (const auto found = known.find(key); found != known.end()) return emit(found->second);
  if (isSingle(tile)) return emit(singles.at(tile));
  if (iteration_ != nullptr && iteration_->hoistTo_ != nullptr && place.innerBits() == 0) {
    const OpBuilder::InsertionGuard guard(emit);
    emit.setInsertionPoint(iteration_->hoistTo_);
    const llvm::SaveAndRestore<Iteration*> outside(iteration_, nullptr);
    return getCompact(tile, place);
  }
  const Expr built = build(tile, place);
  known[key] = built;
  return built;
}

Expr TileValues::build(Value tile, const Place& place) {
  const SmallVector<unsigned> lanes = usedLanes(place);
  const Type type = laneTypeOf(tile.getType());
  if (type.isInteger() && !lanes.empty() && countingBases(tile, lanes) == lanes.size()) {
    const Place consecutive = Place::traversing(0, place.numLanes(), lanes.size());
    return splat(get(tile, place.atLane(0)), place.numLanes()) +
           laneOffsets(emit, consecutive, type);
  }
  if (const Buffer* buffer = bufferOf(tile)) return buffer->read(place, counters);
  return compute(tile.getDefiningOp(), place);
}

Expr TileValues::compute(Operation* op, const Place& place) {
  const Location user = emit.getLoc();
  emit.setLoc(op->getLoc());
  const auto source = [&](const Place& at) { return get(op->getOperand(0), at); };
  const Expr result = llvm::TypeSwitch<Operation*, Expr>(op)
                          .Case([&](arith::ConstantOp number) { return constant(number); })
                          .Case([&](ProgramIdOp id) { return programId(id.getAxis()); })
                          .Case([&](NumProgramsOp count) {
                            return gridField(offsetof(dsl::HostProgram, count), count.getAxis());
                          })
                          .Case([&](ArangeOp range) { return indices(place) + range.getStart(); })
                          .Case<BroadcastOp, PermuteOp>([&](auto) {
                            const std::optional<BitMap> map = sourceBitsOf(op);
                            const Place sourcePlace = map ? place.mapped(*map) : place.without(~0U);
                            return spread(source(sourcePlace), sourcePlace, place);
                          })
                          .Case<ReshapeOp, BlockOp>([&](auto) { return source(place); })
                          .Case([&](ExchangeOp move) { return exchange(move, place); })
                          .Case([&](GatherOp move) { return gather(move, place); })
                          .Case([&](LoadOp access) { return load(access, place); })
                          .Default([&](Operation*) {
                            if (const std::optional<Expr> decided = decidedByMask(op, place))
                              return *decided;
                            const auto operands = llvm::map_to_vector(
                                op->getOperands(), [&](Value x) { return get(x, place); });
                            return buildElementwise(op, operands, machine, axes);
                          });
  emit.setLoc(user);
  return result;
}

std::optional<Expr> TileValues::decidedByMask(Operation* op, const Place& place) {
  const bool isAnd = isa<arith::AndIOp>(op) && getElementTypeOrSelf(op->getResult(0)).isInteger(1);
  if (!isAnd && !isa<arith::SelectOp>(op)) return std::nullopt;
  for (const unsigned side : llvm::seq(isAnd ? 2U : 1U)) {
    const std::optional<bool> isTrue = constantMask(get(op->getOperand(side), place));
    if (isTrue) return get(op->getOperand(*isTrue ? 1 - side : isAnd ? side : 2), place);
  }
  return std::nullopt;
}

Expr TileValues::programId(unsigned axis) const {
  return gridField(offsetof(dsl::HostProgram, id), axis);
}

Expr TileValues::gridField(size_t offset, unsigned axis) const {
  return readMemory(byteAfter(program_, offset + 4 * size_t{axis}), emit.getI32Type()).resize(64);
}

Expr TileValues::constant(arith::ConstantOp op) {
  if (!isNarrowFloat(op.getType())) return emit.constant(op.getValue());
  const APInt bits = cast<FloatAttr>(op.getValue()).getValue().bitcastToAPInt();
  return emit.constant(laneTypeOf(op.getType()), bits.getZExtValue());
}

Expr TileValues::indices(const Place& place) {
  const Expr first = place.index(emit, counters);
  if (place.numLanes() == 1) return first;
  return splat(first, place.numLanes()) + laneOffsets(emit, place, first.getType());
}

SmallVector<Expr> TileValues::addressesOf(Value pointers, const Place& place) {
  const unsigned run = 1U << countingBases(pointers, usedLanes(place));
  if (run < kLeastRun && place.numLanes() > run * kLeastRun) return {get(pointers, place)};
  SmallVector<Expr> addresses;
  for (unsigned lane = 0; lane < place.numLanes(); lane += run)
    addresses.push_back(get(pointers, place.atLane(lane)));
  return addresses;
}

Expr TileValues::load(LoadOp op, const Place& place) {
  const Value mask = getIfAny(op.getMask(), place);
  const Value other = getIfAny(op.getOther(), place);
  if (mask && constantMask(mask) == false) return emit(other);
  if (const Place compact = place.without(constantBits(op.getPointers()));
      compact != place && (!mask || constantMask(mask)))
    return spread(load(op.getPointers(), {}, {}, compact), compact, place);
  return load(op.getPointers(), mask, other, place);
}

Expr TileValues::load(Value pointers, Value mask, Value other, const Place& place) {
  const SmallVector<Expr> addresses = addressesOf(pointers, place);
  const Type type =
      withLanes(laneTypeOf(pointeesOf(pointers.getType())), place.numLanes() / addresses.size());
  SmallVector<Expr> pieces;
  for (const auto [i, address] : llvm::enumerate(addresses)) {
    pieces.push_back(readMemory(address, type, pieceOf(emit, mask, i, addresses.size()),
                                pieceOf(emit, other, i, addresses.size())));
  }
  return concatenate(pieces);
}

Expr TileValues::exchange(ExchangeOp op, const Place& place) {
  Place other = place;
  other.flipped ^= op.getMask() & ~place.laneBits();
  unsigned flippedLanes = 0;
  for (const auto [i, basis] : llvm::enumerate(usedLanes(place)))
    flippedLanes |= (op.getMask() & basis) != 0 ? 1U << i : 0;
  return pickLanes(get(op.getSource(), other), place.numLanes(),
                   [&](unsigned lane) { return lane ^ flippedLanes; });
}

Expr TileValues::gather(GatherOp op, const Place& place) {
  if (isSingle(op.getSource())) return get(op.getSource(), place);
  const ArrayRef<int64_t> shape = shapeOf(op.getSource().getType());
  const unsigned axisBits = bitsOfDimension(shape, op.getAxis());
  // The result's other coordinates, as the source numbers them.
  BitMap others =
      dropping(shapeOf(op.getType()), bitsOfDimension(shapeOf(op.getType()), op.getAxis()));
  const int64_t step = stepAlong(shape, op.getAxis());
  for (unsigned& bit : others) bit *= bit >= step ? shape[op.getAxis()] : 1;
  const Place row = place.mapped(others);
  const Expr picked = (get(op.getIndices(), place) * step & axisBits).resize(64);
  const Buffer& source = *bufferOf(op.getSource());
  return readMemory(source.addressOf(spread(indices(row), row, place) + picked),
                    withLanes(source.element, place.numLanes()));
}

}  // namespace mlir::kiln::cpu
