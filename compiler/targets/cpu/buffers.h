// Memory as vectors see it, and the tiles that a program keeps there.
#pragma once

#include "compiler/targets/cpu/place.h"

namespace mlir::kiln::cpu {

/// What a lane holds of a tile of that type. A narrow float is its bits.
Type laneTypeOf(Type tile);

/// Moves a pointer, or each of a vector, by a number of such elements.
Expr advance(Expr pointers, Expr offsets, Type element);

/// These access consecutive elements at one address, or one element at each of a vector of
/// addresses. A null mask is true. Where a mask is false, no memory is touched and a load gives
/// `other`.
Expr readMemory(Expr addresses, Type type, Value mask = {}, Value other = {});
void writeMemory(Expr addresses, Expr value, Value mask = {});

/// A whole tile in memory.
struct Buffer {
  Expr read(const Place& place, const Counters& counters) const;
  void write(const Place& place, const Counters& counters, Expr value) const;
  /// The address of the element with each row-major index.
  Expr addressOf(Expr indices) const;
  int64_t bytes() const;

  Expr start;
  Type element;
  /// Maps an element's row-major index to its position.
  BitMap layout;
  /// Where it lies in the program's memory; nothing if it is on the stack.
  std::optional<int64_t> offset;
};

/// Hands out a program's memory, and uses again what has been released.
class Buffers {
 public:
  explicit Buffers(Expr memory) : memory_(memory) {}

  /// Its elements lie in the order in which a sweep at `order` visits them.
  Buffer allocate(Type tile, const Place& order);
  void release(const Buffer& buffer);
  int64_t totalBytes() const { return end_; }

 private:
  Expr memory_;
  int64_t end_ = 0;
  /// Holds the offsets of the released buffers, keyed by size.
  DenseMap<int64_t, SmallVector<int64_t>> released_;
};

/// Room for one value in the frame of the function.
Expr allocateOnStack(Emitter& emit, Type type, unsigned count = 1);

}  // namespace mlir::kiln::cpu
