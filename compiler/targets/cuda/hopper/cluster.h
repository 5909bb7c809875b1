// How the programs of a cluster gather each other's values, in distributed shared memory.
//
// Each program has two inboxes, which take turns, and an mbarrier for each. In an exchange it
// writes its values into every program's inbox with `st.async`, whose bytes that program's barrier
// counts. Then it waits for its own barrier, and reads its own inbox.
//
// - No inbox is written before its barrier is initialised: every program arrives at the cluster's
//   barrier after doing that, and waits there before its first exchange.
// - No inbox is overwritten while it is being read. A program starts exchange k + 2 only after it
//   has had every other's values for k + 1, and those are sent after a barrier of the sender's own
//   that follows its reads of k.
// - What a barrier has counted is in the program's own shared memory, so the wait acquires only for
//   that program, as after a TMA copy. At the cluster's scope each poll would empty the L1 cache.
// - No program ends while it is still written to, as it has waited for all that it expects.
#pragma once

#include "compiler/lowering/communication.h"

namespace mlir::kiln::hopper {

class Cluster {
 public:
  /// The shared memory that the kernel's exchanges need; 0 if it has none.
  static unsigned bytesFor(Operation* kernel);

  /// That memory starts at `offset`. Call it at the kernel's entry.
  Cluster(Communication& program, Operation* kernel, unsigned offset);

  /// Neighbouring gathers share one exchange. For the first of them it sets all of their results.
  void lower(ClusterGatherOp first);

 private:
  void send(ClusterGatherOp gather, Expr inbox, Expr barrier) const;
  void receive(ClusterGatherOp gather, Expr inbox) const;

  Communication& program_;
  unsigned offset_;
  unsigned inboxBytes_;
  /// A variable with the number of exchanges so far.
  Value count_;
};

}  // namespace mlir::kiln::hopper
