// The two ways in which a loop's loads run ahead of their use. In both, the shared matrix of a load
// becomes one slot of a ring.
//
// With cp.async, every thread starts its part of a later iteration's copies:
//
//   for i < ahead:  copy iteration i; commit
//   for i < count:  await all but ahead - 1 groups; copy iteration i + ahead; commit; use slot i
//
// With TMA, one more warp runs through the kernel's loops on its own. It is held back
// only by the ring, so it loads the next tile of a persistent kernel during the epilogue of this:
//
//   producer:   for i < count:  reserve a slot; copy iteration i
//   consumers:  for i < count:  take a slot; use it; release it
#pragma once

#include <kiln/language.h>

#include "compiler/analysis/axis_analysis.h"
#include "compiler/analysis/slice.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::kiln {

inline LoadOp loadOf(ShareOp share) { return share.getSource().getDefiningOp<LoadOp>(); }

/// A stream is some loads of one loop. Each has no user but a `share`.
struct Stream {
  scf::ForOp loop;
  SmallVector<ShareOp> shares;
  unsigned numStages;
  /// Whether a slot is still being read during the next iteration.
  bool lags;
};

/// Returns the slice that computes the load's addresses and mask, if cp.async can replace the load.
std::optional<Slice> addressesForThreads(ShareOp share, const AxisAnalysis& axes);
/// Gives the loop that takes the place of the stream's.
scf::ForOp copyByThreads(const Stream& stream);

class Producer {
 public:
  explicit Producer(func::FuncOp kernel) : kernel_(kernel) {}

  bool canCopy(ShareOp share, const AxisAnalysis& axes) const;
  /// Leaves the producer's operations in the loop, until `finish` moves all of them to their warp.
  void add(Stream stream);
  void finish();

 private:
  func::FuncOp kernel_;
  /// The first list has the tensor maps, rings and queues. The second has the operations that use
  /// them.
  SmallVector<Operation*> declarations_;
  SmallVector<Operation*> work_;
};

/// Shares a persistent loop out between two consumer warp groups, if the kernel allows it and has a
/// producer.
void schedulePingPong(func::FuncOp kernel);

/// Has the users of a load's shared matrix use `slot`, and removes the load.
inline void replaceLoad(ShareOp share, Value slot) {
  LoadOp load = loadOf(share);
  share.replaceAllUsesWith(slot);
  share.erase();
  load.erase();
}

}  // namespace mlir::kiln
