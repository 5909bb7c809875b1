#include "compiler/lowering/shifting.h"

namespace mlir::kiln {

/// Registers cannot be indexed, so whole words move in one choice for each bit of the offset.
Words Blocks::vector() const {
  Emitter& emit = offset.emitter();
  auto all = llvm::map_to_vector(words, [&](Value word) { return emit(word); });
  for (unsigned step = wordsInBlock / 2; step != 0; step /= 2) {
    const Expr stays = equal(offset & (4 * step), 0);
    for (size_t i = 0; i + step < all.size(); ++i) all[i] = select(stays, all[i], all[i + step]);
    all.pop_back_n(step);
  }
  Words result;
  for (size_t i = 0; i + 1 < all.size(); ++i) {
    result.push_back(isInWords ? all[i]
                               : callIntrinsic(emit, "fshr", emit.getI32Type(),
                                               {all[i + 1], all[i], offset * 8}));
  }
  return result;
}

Blocks Shifter::load(unsigned first, Value whole, const Words& fallback) const {
  // Three halves take fewer registers than two whole blocks, and fewer choices.
  const unsigned bytes = std::min(access_.vectorBytes(), 8U);
  const auto [start, offset] = access_.blockOf(first, bytes);
  Emitter& emit = offset.emitter();
  const Words filler = whole ? Words(ArrayRef(fallback).take_front(bytes / 4))
                             : Words(bytes / 4, offset.constant(0));
  Blocks blocks{{}, bytes / 4, offset, access_.elementBytes >= 4};
  for (unsigned done = 0; done <= access_.vectorBytes(); done += bytes) {
    const Value isNeeded = done < access_.vectorBytes() ? whole : both(emit, whole, offset > 0);
    blocks.words.append(thread_.load(values_.advance(start, offset.constant(done), 1), bytes,
                                     isNeeded, filler, cache_));
  }
  return blocks;
}

void Shifter::store(unsigned first, Value whole, const Words& words) const {
  const unsigned bytes = access_.vectorBytes();
  const auto [block, offset] = access_.blockOf(first, bytes);
  Emitter& emit = offset.emitter();
  const Expr isAligned = equal(offset, 0);
  const Expr lane = values_.threadId() & (kWarpSize - 1);
  const Expr place = lane & (access_.adjacentLanes - 1);
  // An aligned vector is its own block, so that thread takes its own words.
  const Expr earlier = select(isAligned, lane, (lane - 1) & (kWarpSize - 1));
  Expr storesFirst = isAligned | (place > 0);
  Expr nextStores = place < access_.adjacentLanes - 1;
  if (whole) {
    const auto isWholeIn = [&](Expr other) {
      return thread_.shuffle(emit(whole).resize(32), other) > 0;
    };
    storesFirst = storesFirst & emit(whole) & isWholeIn(earlier);
    nextStores = nextStores & isWholeIn((lane + 1) & (kWarpSize - 1));
  }
  Blocks pair{{}, bytes / 4, -offset & (bytes - 1), access_.elementBytes >= 4};
  for (const Value word : words) pair.words.push_back(thread_.shuffle(emit(word), earlier));
  pair.words.append(words);
  thread_.store(block, bytes, storesFirst, pair.vector(), cache_);

  // These have a bit for each element.
  const Expr all = offset.constant((1 << access_.width) - 1);
  const Expr inFirst = all >> (offset >> llvm::Log2_32(access_.elementBytes));
  const Expr left = select(storesFirst, 0, inFirst) | select(nextStores, 0, all ^ inFirst);
  emit.when(both(emit, whole, left > 0),
            [&] { storeElements(access_.address(first), left, words); });
}

void Shifter::storeElements(Expr address, Expr chosen, const Words& words) const {
  Emitter& emit = address.emitter();
  const unsigned size = access_.elementBytes;
  for (unsigned i = 0; i < access_.width; ++i) {
    Words element(ArrayRef<Value>(words).slice(i * size / 4, llvm::divideCeil(size, 4)));
    if (size < 4) element[0] = (emit(element[0]) >> (i * size % 4 * 8)).resize(8 * size);
    thread_.store(values_.advance(address, emit.constant(emit.getI64Type(), i), size), size,
                  (chosen & (1 << i)) > 0, element, cache_);
  }
}

}  // namespace mlir::kiln
