// The instructions that only compute capability 9.0 is given: `wgmma`, TMA, clusters, and the
// mbarriers that count their bytes. No other target has `Abilities::hopper`.
//
// TMA and `wgmma` access memory through the async proxy, and all other instructions through the
// generic proxy. Barriers order accesses only within a proxy. So a generic access, be it a write or
// a read, needs a proxy fence in its own thread before the barrier that lets an async access to the
// same bytes begin. The other direction needs none: the completion of a copy or of a `wgmma`
// includes that fence.
//
// An address here is an i32 in the shared window, as `Thread::sharedAddress` gives it.
#pragma once

#include "compiler/targets/target.h"

namespace mlir::kiln::hopper {

/// Orders this thread's earlier reads and writes of shared memory before the async proxy's.
void fenceShared(Emitter& emit);
/// The same for the writes to global memory that this thread has seen.
void fenceGlobal(Emitter& emit);

/// One operand of `wgmma` in shared memory.
struct Matrix {
  Expr address;
  SharedLayout layout;
  /// Whether K is its contiguous dimension.
  bool alongK;
};

/// Orders earlier writes to those registers before the next `multiply`, which reads them later.
void fenceRegisters(MutableArrayRef<Expr> registers);
/// Starts to add a product with 64 rows, and two columns for each register, to `sums`. `words` are
/// the fragment of A, if that is not in shared memory.
void multiply(Type element, const std::optional<Matrix>& a, ArrayRef<Expr> words, const Matrix& b,
              MutableArrayRef<Expr> sums);
void commitProducts(Emitter& emit);
/// Waits for all but the last `pending` groups of products, after which `sums` may be read.
void awaitProducts(Emitter& emit, unsigned pending, MutableArrayRef<Expr> sums = {});

void initialiseBarrier(Expr address, unsigned arrivals, Value predicate);
/// For all threads of the program, its producer included, once the barriers are initialised. That
/// is a generic write, which TMA will go on from.
void publishBarriers(Emitter& emit);
/// One arrival for the warp. The lanes meet first, so that its release covers all of them.
void arriveAsWarp(Expr address, Expr predicate, Expr threadId);
void arriveExpecting(Expr address, Expr bytes);
/// Waits for the end of the phase with that parity, and acquires what its arrivals have released.
/// A parity tells only two phases apart, so the waiter must never be two behind.
void awaitPhase(Expr address, Expr parity);

/// Releases the barriers that this thread has initialised, and no other write, to the threads of
/// the cluster that go on to `awaitCluster`.
void arriveInCluster(Emitter& emit);
void awaitCluster(Emitter& emit);
/// Writes 4 or 8 bytes at an address in another program, and has its `barrier` count them.
void storeInCluster(Expr program, Expr address, Expr bits, Expr barrier);

void prefetchMap(Expr map, Value predicate);
/// `coordinates` are i32, and start at the contiguous dimension.
void copyBox(Expr to, Expr map, ArrayRef<Expr> coordinates, Expr barrier);

/// True in one lane of the warp.
Expr elect(Emitter& emit);
/// Changes the registers of each thread in this group of four warps.
void setRegisters(Emitter& emit, unsigned count, bool more);

}  // namespace mlir::kiln::hopper
