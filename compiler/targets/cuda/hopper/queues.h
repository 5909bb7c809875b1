// The producer warp, and the queues between it and the consumer warps.
//
// Each slot of a queue has two barriers: one that ends a phase when the slot's bytes have arrived,
// and one that does when every warp has released it. Each side counts slots and phases by itself.
#pragma once

#include "compiler/analysis/shared_allocation.h"
#include "compiler/launch_needs.h"
#include "compiler/lowering/communication.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::kiln {

/// Says how the producer and the consumers share a multiprocessor's registers.
struct Roles {
  Roles(func::FuncOp kernel, unsigned sharedBytes);

  /// This counts the warps of all consumer warp groups.
  unsigned consumerWarps;
  unsigned producerWarps = 0;
  /// These count the registers of each thread. They are 0 if ptxas is left to choose.
  unsigned registersAtEntry = 0;
  unsigned registersOfConsumers = 0;
};

std::vector<dsl::TensorMap> tensorMapsOf(func::FuncOp kernel);

class Queues {
 public:
  explicit Queues(Communication& program) : program_(program) {}

  /// Sets up the kernel's tensor maps and queues, before all else.
  void declare(func::FuncOp kernel, const SharedAllocation& allocation);
  /// Runs `producer` on its thread, and goes on building in the branch of the other warps.
  void split(const Roles& roles, function_ref<void()> producer);

  Expr reserve(ReserveOp op);
  void copy(CopyBlockOp op);
  Expr take(TakeOp op);
  void release(ReleaseOp op);
  void awaitTurn(AwaitTurnOp op);
  void passTurn(PassTurnOp op);

 private:
  /// A slot and a parity, in variables.
  struct Position {
    Value slot;
    Value parity;
  };
  struct Queue {
    unsigned offset;
    unsigned count;
    /// This is the position of the next `reserve` in the producer, and of the next `take` in a
    /// consumer.
    Position next;
    Position released;
    Value turnParity;
  };

  /// An i32 that starts at 0.
  Value variable() const;
  Position startPosition() const { return {variable(), variable()}; }
  Pair read(const Position& position) const;
  /// Gives the slot and the parity, and moves on if `condition` is null or true.
  Pair advance(const Queue& queue, const Position& position, Value condition = nullptr) const;
  Expr fullBarrier(const Queue& queue, Expr slot) const;
  Expr emptyBarrier(const Queue& queue, Expr slot) const;
  /// A phase ends when the other consumer warp group has passed the turn to this one.
  Expr turnBarrier(const Queue& queue, Expr group) const;
  /// A consumer warp group finds here the slot and the parity that it is to go on from.
  Expr mailbox(const Queue& queue, Expr group) const;

  Communication& program_;
  DenseMap<Value, Queue> queues_;
};

}  // namespace mlir::kiln
