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
/// Orders the writes to global memory that this thread has seen before the async proxy's accesses.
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
/// Starts to add a product with 64 rows, and two columns for each register, to `accumulator`.
/// `words` are the fragment of A, if that is not in shared memory.
void multiply(Type element, const std::optional<Matrix>& a, ArrayRef<Expr> words, const Matrix& b,
              MutableArrayRef<Expr> accumulator);
void commitProducts(Emitter& emit);
/// Waits for all but the last `pending` groups of products, after which `accumulator` may be read.
void awaitProducts(Emitter& emit, unsigned pending, MutableArrayRef<Expr> accumulator = {});

void initialiseBarrier(Expr address, unsigned arrivals, Value predicate);
/// All threads of the program, its producer included, call this once the barriers are initialised.
/// Initialising them is a generic write, which TMA must see.
void publishBarriers(Emitter& emit);
/// Arrives once for the whole warp. The lanes meet first, so that the release covers all of them.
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
