#include "compiler/lowering/communication.h"

namespace mlir::kiln {
namespace {

/// Small uses get memory of their own, which saves the barrier between them.
constexpr unsigned kSmallBytes = 1 << 10;

Expr toInteger(Expr value) {
  Emitter& emit = value.emitter();
  if (isa<LLVM::LLVMPointerType>(value.getType()))
    return emit.make<LLVM::PtrToIntOp>(emit.getI64Type(), value);
  return value.bits().resize(std::max(value.width(), 8U));
}

Expr fromInteger(Expr bits, Type scalar) {
  if (isa<LLVM::LLVMPointerType>(scalar))
    return bits.emitter().make<LLVM::IntToPtrOp>(scalar, bits);
  return bits.resize(scalar.getIntOrFloatBitWidth()).bitcast(scalar);
}

Expr byWords(Expr value, function_ref<Expr(Expr)> move) {
  const Expr bits = toInteger(value);
  Expr result = move(bits.resize(32)).resize(bits.width());
  if (bits.width() == 64) result = result | move((bits >> 32).resize(32)).resize(64) << 32;
  return fromInteger(result, value.getType());
}

}  // namespace

Communication::Communication(Emitter& emit, Thread& thread, ThreadValues& values,
                             unsigned reservedBytes, unsigned limit)
    : emit(emit), thread(thread), values(values), reserved_(reservedBytes), limit_(limit) {
  checkRoom(0);
  if (reserved_ != 0) thread.sharedMemory(reserved_, SharedLayout::kAlignment);
  if (!emit.module()->hasAttr(kPingPongAttr) || failed_) return;
  groupBytes_ = llvm::alignDown((limit_ - reserved_) / 2, kVectorBytes);
  limit_ = reserved_ + groupBytes_;
}

void Communication::checkRoom(unsigned bytes) {
  if (reserved_ + bytes <= limit_ || std::exchange(failed_, true)) return;
  refuseKernel(emit.getLoc()) << (bytes != 0 ? "moving this tile between threads" : "the kernel")
                              << " needs " << reserved_ + bytes << " bytes of shared memory"
                              << (reserved_ != 0 && bytes != 0 ? " with the kernel's matrices" : "")
                              << ", but the limit is " << limit_ << "; use a smaller tile"
                              << (reserved_ != 0 ? " or fewer stages" : "");
}

Registers Communication::registersOf(Value tile) const {
  return llvm::map_to_vector(values.getAll(tile), [&](Value scalar) { return emit(scalar); });
}

unsigned Communication::bytesOf(Type scalar) {
  return isa<LLVM::LLVMPointerType>(scalar) ? 8
                                            : llvm::divideCeil(scalar.getIntOrFloatBitWidth(), 8);
}

Expr Communication::shuffleXor(Expr value, unsigned laneMask) const {
  return byWords(value, [&](Expr word) { return thread.shuffleXor(word, laneMask); });
}

Expr Communication::shuffle(Expr value, Expr lane) const {
  return byWords(value, [&](Expr word) { return thread.shuffle(word, lane); });
}

Expr Communication::acquire(unsigned bytes) {
  bytes = llvm::alignTo(bytes, kVectorBytes);
  if (used_ != 0 && used_ + bytes > kSmallBytes) {
    thread.barrier();
    used_ = 0;
  }
  const unsigned offset = reserved_ + std::exchange(used_, used_ + bytes);
  checkRoom(used_);
  const Expr byteOffset = groupBytes_ != 0 ? thread.consumerGroup() * groupBytes_ + offset
                                           : values.threadId().constant(offset);
  return values.advance(thread.sharedMemory(reserved_ + groupBytes_ + used_), byteOffset, 1);
}

void Communication::write(Expr memory, Expr index, ArrayRef<Expr> elements) const {
  const unsigned bytes = bytesOf(elements[0].getType());
  Expr stored = toInteger(elements[0]);
  if (elements.size() > 1) {
    stored = emit.make<LLVM::PoisonOp>(VectorType::get(std::ssize(elements), stored.getType()));
    for (const auto [i, element] : llvm::enumerate(elements))
      stored = emit.make<LLVM::InsertElementOp>(stored, toInteger(element), index.constant(i));
  }
  LLVM::StoreOp::create(emit, stored, values.advance(memory, index, bytes),
                        bytes * elements.size());
}

Registers Communication::read(Expr memory, Expr index, Type scalar, unsigned count) const {
  const unsigned bytes = bytesOf(scalar);
  const Type element = emit.getIntegerType(8 * bytes);
  const Expr loaded =
      emit.make<LLVM::LoadOp>(count == 1 ? element : VectorType::get(count, element),
                              values.advance(memory, index, bytes), bytes * count);
  Registers elements;
  for (unsigned i = 0; i < count; ++i)
    elements.push_back(fromInteger(
        count == 1 ? loaded : emit.make<LLVM::ExtractElementOp>(loaded, index.constant(i)),
        scalar));
  return elements;
}

void Communication::inThreadsWithout(unsigned threadBits, function_ref<void()> body) const {
  threadBits == 0 ? body() : emit.when(values.hasNoneOf(threadBits), body);
}

}  // namespace mlir::kiln
