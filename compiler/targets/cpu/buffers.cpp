#include "compiler/targets/cpu/buffers.h"

#include "compiler/lowering/conversions.h"
#include "compiler/targets/host.h"

namespace mlir::kiln::cpu {
namespace {

constexpr int64_t kLineBytes = 64;

/// A boolean takes a byte.
Type inMemory(Type type) {
  return getElementTypeOrSelf(type).isInteger(1) ? integersLike(type, 8) : type;
}

unsigned bytesOf(Type element) {
  return element.isIntOrFloat() ? inMemory(element).getIntOrFloatBitWidth() / 8 : sizeof(void*);
}

/// How many of the first lanes are neighbours.
unsigned runOf(const Place& place) {
  unsigned run = 1;
  while (run < place.numLanes() && place.offsetOf(run) == run) run *= 2;
  return run;
}

}  // namespace

Type laneTypeOf(Type tile) {
  const Type element = getElementTypeOrSelf(tile);
  if (isa<PointerType>(element)) return LLVM::LLVMPointerType::get(tile.getContext());
  return isNarrowFloat(element) ? integersLike(element, element.getIntOrFloatBitWidth()) : element;
}

Expr advance(Expr pointers, Expr offsets, Type element) {
  // Not `inbounds`: a masked-off lane may point anywhere.
  const Type type = withLanes(getElementTypeOrSelf(pointers), lanesOf(offsets));
  return pointers.emitter().make<LLVM::GEPOp>(type, inMemory(element), pointers,
                                              ValueRange{offsets});
}

Expr readMemory(Expr addresses, Type type, Value mask, Value other) {
  Emitter& emit = addresses.emitter();
  if (type != inMemory(type))
    return readMemory(addresses, inMemory(type), mask, other ? emit(other).resize(8) : Value()) > 0;
  if (mask && constantMask(mask) == false) return emit(other);
  const bool isWhole = !mask || constantMask(mask);
  const unsigned alignment = 1;
  if (lanesOf(addresses) != 1) {
    if (isWhole) mask = emit.constant(integersLike(type, 1), 1);
    return emit.make<LLVM::masked_gather>(type, addresses, mask,
                                          isWhole ? ValueRange() : ValueRange(other), alignment);
  }
  if (isWhole) return emit.make<LLVM::LoadOp>(type, addresses, alignment);
  if (lanesOf(mask) != 1)
    return emit.make<LLVM::MaskedLoadOp>(type, addresses, mask, other, alignment);
  return emit(emit.choose(
      mask, [&] { return SmallVector<Value>{readMemory(addresses, type)}; },
      [&] { return SmallVector{other}; })[0]);
}

void writeMemory(Expr addresses, Expr value, Value mask) {
  Emitter& emit = addresses.emitter();
  if (mask && constantMask(mask) == false) return;
  if (value.getType() != inMemory(value.getType())) value = value.resize(8);
  const bool isWhole = !mask || constantMask(mask);
  const unsigned alignment = 1;
  if (lanesOf(addresses) != 1) {
    if (isWhole) mask = emit.constant(integersLike(value.getType(), 1), 1);
    LLVM::masked_scatter::create(emit, value, addresses, mask, alignment);
  } else if (isWhole) {
    LLVM::StoreOp::create(emit, value, addresses, alignment);
  } else if (lanesOf(mask) != 1) {
    LLVM::MaskedStoreOp::create(emit, value, addresses, mask, alignment);
  } else {
    emit.when(mask, [&] { writeMemory(addresses, value); });
  }
}

Expr Buffer::read(const Place& place, const Counters& counters) const {
  const Place inBuffer = place.mapped(layout);
  const Expr first = advance(start, inBuffer.index(start.emitter(), counters), element);
  const unsigned run = runOf(inBuffer);
  SmallVector<Expr> pieces;
  for (unsigned lane = 0; lane < inBuffer.numLanes(); lane += run) {
    pieces.push_back(
        readMemory(byteAfter(first, size_t{inBuffer.offsetOf(lane)} * bytesOf(element)),
                   withLanes(element, run)));
  }
  return concatenate(pieces);
}

void Buffer::write(const Place& place, const Counters& counters, Expr value) const {
  const Place inBuffer = place.mapped(layout);
  const Expr first = advance(start, inBuffer.index(start.emitter(), counters), element);
  const unsigned run = runOf(inBuffer);
  for (unsigned lane = 0; lane < inBuffer.numLanes(); lane += run) {
    writeMemory(byteAfter(first, size_t{inBuffer.offsetOf(lane)} * bytesOf(element)),
                pickLanes(value, run, [&](unsigned i) { return lane + i; }));
  }
}

Expr Buffer::addressOf(Expr indices) const {
  return advance(start, combineBases(layout, indices), element);
}

int64_t Buffer::bytes() const { return int64_t{bytesOf(element)} << layout.size(); }

Buffer Buffers::allocate(Type tile, const Place& order) {
  BitMap visited = order.lanes;
  llvm::append_range(visited, order.inner);
  llvm::append_range(visited, order.outer);
  Buffer buffer{memory_, laneTypeOf(tile), inverse(visited), std::nullopt};
  // LLVM keeps these in registers.
  if (visited.size() <= kVectorBits) {
    buffer.start =
        allocateOnStack(memory_.emitter(), inMemory(buffer.element), 1U << visited.size());
    return buffer;
  }
  SmallVector<int64_t>& free = released_[buffer.bytes()];
  // A line between buffers keeps their equal positions in different sets of the cache.
  buffer.offset =
      !free.empty()
          ? free.pop_back_val()
          : std::exchange(end_, end_ + llvm::alignTo(buffer.bytes(), kLineBytes) + kLineBytes);
  buffer.start = byteAfter(memory_, *buffer.offset);
  return buffer;
}

void Buffers::release(const Buffer& buffer) {
  if (buffer.offset) released_[buffer.bytes()].push_back(*buffer.offset);
}

Expr allocateOnStack(Emitter& emit, Type type, unsigned count) {
  const OpBuilder::InsertionGuard guard(emit);
  const Expr size = emit.constant(emit.getI32Type(), count);
  emit.setInsertionPointAfterValue(size);
  return emit.make<LLVM::AllocaOp>(LLVM::LLVMPointerType::get(emit.getContext()), type, size);
}

}  // namespace mlir::kiln::cpu
