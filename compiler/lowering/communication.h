// How the threads of a program pass values to each other: shuffles and shared memory.
#pragma once

#include "compiler/lowering/thread_values.h"

namespace mlir::kiln {

/// A thread's elements of a tile, by register.
using Registers = SmallVector<Expr>;

class Communication {
 public:
  /// The first `reservedBytes` of shared memory, out of at most `limit`, are for matrices.
  Communication(Emitter& emit, Thread& thread, ThreadValues& values, unsigned reservedBytes,
                unsigned limit);

  /// Using more shared memory than this lowers occupancy, so it is exceeded only where it must be.
  static constexpr unsigned kWantedBytes = 16 << 10;

  Registers registersOf(Value tile) const;
  /// The size of an element in shared memory.
  static unsigned bytesOf(Type scalar);

  Expr shuffleXor(Expr value, unsigned laneMask) const;
  Expr shuffle(Expr value, Expr lane) const;

  /// Shared memory that no thread is still reading. It may be written, and after a barrier read,
  /// until the next call. If there is not that much, an error is reported and `failed` is set.
  Expr acquire(unsigned bytes);
  /// A pointer to that offset in the reserved bytes.
  Expr at(Expr offset) const { return values.advance(thread.sharedMemory(0), offset, 1); }
  /// Writes or reads neighbouring elements as one vector. `index` counts elements.
  void write(Expr memory, Expr index, ArrayRef<Expr> elements) const;
  Registers read(Expr memory, Expr index, Type scalar, unsigned count = 1) const;
  /// Runs `body` in the threads that have none of those bits in their id.
  void inThreadsWithout(unsigned threadBits, function_ref<void()> body) const;

  /// Call it at both ends of a loop's body, and after a branch.
  void forgetUse() { used_ = limit_; }
  bool failed() const { return failed_; }

  Emitter& emit;
  Thread& thread;
  ThreadValues& values;

 private:
  void checkRoom(unsigned bytes);

  unsigned reserved_;
  unsigned limit_;
  /// In ping-pong, the second consumer warp group's memory is this far from the first's. Otherwise
  /// it is 0.
  unsigned groupBytes_ = 0;
  /// The bytes that may have been used since the last barrier that freed them.
  unsigned used_ = 0;
  bool failed_ = false;
};

}  // namespace mlir::kiln
