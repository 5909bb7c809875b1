#include "compiler/lowering/reduction.h"

namespace mlir::kiln {
namespace {

/// Of a power-of-two number of terms.
Expr sumPairwise(ArrayRef<Expr> terms) {
  if (terms.size() == 1) return terms[0];
  const Expr left = sumPairwise(terms.take_front(terms.size() / 2));
  return left + sumPairwise(terms.drop_front(terms.size() / 2));
}

Expr shuffleXor(Thread& thread, Expr value, unsigned laneMask) {
  const Expr bits = value.bits();
  Expr result = thread.shuffleXor(bits.resize(32), laneMask).resize(bits.width());
  if (bits.width() == 64)
    result = result | thread.shuffleXor((bits >> 32).resize(32), laneMask).resize(64) << 32;
  return result.bitcast(value.getType());
}

/// Warps whose ids differ only in `redundantBits` hold the same elements.
Expr sumOverWarps(Expr own, unsigned numWarps, unsigned redundantBits, ThreadValues& values,
                  Thread& thread) {
  Emitter& emit = own.emitter();
  const unsigned bytes = own.width() / 8;
  const Expr shared = thread.sharedMemory(numWarps * bytes);
  const Expr id = values.threadId();
  emit.when(equal(id & (kWarpSize - 1), 0), [&] {
    LLVM::StoreOp::create(emit, own, values.advance(shared, id >> llvm::Log2_32(kWarpSize), bytes));
  });
  thread.barrier();
  SmallVector<Expr> terms;
  for (unsigned warp = 0; warp < numWarps; ++warp) {
    if ((warp & redundantBits) != 0) continue;
    terms.push_back(
        emit.make<LLVM::LoadOp>(own.getType(), values.advance(shared, id.constant(warp), bytes)));
  }
  thread.barrier();  // The next use of the memory may come at once.
  return sumPairwise(terms);
}

}  // namespace

Expr lowerSum(Value tile, ThreadValues& values, Thread& thread) {
  const LinearLayout& layout = layoutOf(tile.getType());
  SmallVector<Expr> terms;
  for (unsigned reg = 0; reg < layout.numRegisters(); ++reg) terms.push_back(values.get(tile, reg));
  Expr sum = sumPairwise(terms);

  const unsigned redundant = layout.redundantThreadBits();
  for (unsigned bit = 1; bit < kWarpSize; bit *= 2) {
    if ((redundant & bit) == 0) sum = sum + shuffleXor(thread, sum, bit);
  }
  const unsigned numWarps = 1U << layout.warps.size();
  if (redundant / kWarpSize == numWarps - 1) return sum;
  return sumOverWarps(sum, numWarps, redundant / kWarpSize, values, thread);
}

}  // namespace mlir::kiln
