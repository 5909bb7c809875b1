// Vectors at addresses that are not aligned.
//
// Call each aligned stretch of a vector's size a block. A thread's vector starts some bytes into
// one block, and ends in the next:
//
//   blocks    |0 0 0 0 0 0 0 0|1 1 1 1 1 1 1 1|2 2 2 2 2 2 2 2|
//   threads          a a a a a a a a b b b b b b b b
//
// To load it, the thread reads the blocks that it lies in and shifts them together. Each holds some
// of its bytes, so none can be in a page that is not mapped. To store, thread b takes the end of
// a's vector by a shuffle, and writes block 1. What no such block covers is written element by
// element.
#pragma once

#include "compiler/lowering/vector_access.h"

namespace mlir::kiln {

/// The blocks around a vector, which may still be on their way.
struct Blocks {
  SmallVector<Value, 8> words;
  unsigned wordsInBlock;
  /// How many bytes into the first block the vector starts.
  Expr offset;
  /// Whether that is known to be a whole number of words.
  bool isInWords;

  Words vector() const;
};

class Shifter {
 public:
  Shifter(Thread& thread, ThreadValues& values, const VectorAccess& access, dsl::Cache cache)
      : thread_(thread), values_(values), access_(access), cache_(cache) {}

  /// These two are for the vector that starts at register `first`. They access nothing where
  /// `whole` is false.
  Blocks load(unsigned first, Value whole, const Words& fallback) const;
  /// All threads of a warp call it together.
  void store(unsigned first, Value whole, const Words& words) const;

 private:
  void storeElements(Expr address, Expr chosen, const Words& words) const;

  Thread& thread_;
  ThreadValues& values_;
  const VectorAccess& access_;
  dsl::Cache cache_;
};

}  // namespace mlir::kiln
