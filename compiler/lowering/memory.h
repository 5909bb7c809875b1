// Loads and stores, as wide as the addresses allow, whatever the mask.
//
// A thread's elements are cut into vectors of up to 16 bytes. Each vector gets one wide access,
// predicated on all of its lanes being live. A thread that has a partly live vector, as one thread
// at the end of an array does, then takes a branch in which it accesses its elements one by one:
//
//   @whole ld.v4  x          the main path has no branch between the loads,
//   @whole ld.v4  y          so that they are all in flight together
//   if (partial) { @lane0 ld x0; @lane1 ld x1; ...; @lane0 ld y0; ... }
//
// The same branch serves a vector whose alignment could not be proven and turns out to be wrong.
#pragma once

#include "compiler/lowering/communication.h"
#include "compiler/lowering/shifting.h"

namespace mlir::kiln {

class MemoryLowering {
 public:
  MemoryLowering(Emitter& emit, Thread& thread, ThreadValues& values, const AxisAnalysis& axes)
      : emit_(emit), thread_(thread), values_(values), axes_(axes) {}

  /// Issues a load's vectors. Its result may be incomplete until `finishLoads`.
  void startLoad(LoadOp op);
  /// Whether `op` has to wait for `finishLoads`.
  bool needsFinishedLoads(Operation* op) const;
  void finishLoads();

  void lowerStore(StoreOp op);
  /// Stores in groups of registers, each in a branch that a thread skips if none of the group's
  /// lanes is live. `compute` makes the values from one register up to another.
  void lowerStore(StoreOp op, function_ref<void(unsigned, unsigned)> compute);
  /// Lowers a float `atomic_add` whose result is not used, if the target has vectors for that.
  bool addInVectors(AtomicOp op);
  /// A thread that has a partly live vector moves all of its elements one by one.
  void lowerCopy(CopyAsyncOp op, Communication& program);

 private:
  struct StartedLoad {
    LoadOp op;
    VectorAccess access;
    SmallVector<Value> words;
    /// The words of a shifted access are still to be made from these blocks.
    SmallVector<Blocks, 1> blocks = {};
  };

  void storeRegisters(StoreOp op, VectorAccess access, unsigned begin, unsigned end);
  Words pack(Value tile, const VectorPlan& access, unsigned first, unsigned count);
  Words concatenate(ArrayRef<Value> pieces, unsigned bytes);
  Words joinLanes(ArrayRef<Value> pieces, unsigned bytes);
  void unpack(const StartedLoad& load);
  void reloadPartial(ArrayRef<StartedLoad*> loads);

  Emitter& emit_;
  Thread& thread_;
  ThreadValues& values_;
  const AxisAnalysis& axes_;
  SmallVector<StartedLoad, 4> started_;
};

}  // namespace mlir::kiln
