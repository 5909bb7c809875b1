// How a load or a store is cut into vectors, and which of their lanes are live.
#pragma once

#include "compiler/lowering/thread_values.h"

namespace mlir::kiln {

/// What is decided at compile time.
struct VectorPlan {
  /// `access` is a load, a store, a copy or an atomic.
  VectorPlan(Operation* access, const AxisAnalysis& axes);

  unsigned vectorBytes() const { return width * elementBytes; }

  unsigned numElements;
  unsigned elementBytes;
  unsigned dim = 0;    ///< Vectors lie along this dimension.
  unsigned width = 1;  ///< Elements in a vector.
  bool checksAlignment = false;
  /// Whether its vectors are made from aligned ones; see shifting.h.
  bool isShifted = false;
  /// In a shifted access, this many neighbouring lanes of a warp hold neighbouring vectors.
  unsigned adjacentLanes = 1;
  /// Whether it is a load in which all lanes of a vector have one address.
  bool isBroadcast = false;

 private:
  bool planShift(Operation* access, const AxisAnalysis& axes, unsigned possible);
  void planBroadcast(LoadOp load, const AxisAnalysis& axes);
};

/// Builds the addresses and predicates of one access. In all of them, a null value means "no such
/// condition".
class VectorAccess : public VectorPlan {
 public:
  VectorAccess(Operation* access, Value mask, ThreadValues& values, const AxisAnalysis& axes)
      : VectorPlan(access, axes),
        pointers_(accessedPointers(access)),
        mask_(mask),
        values_(&values),
        axes_(&axes) {}

  Expr address(unsigned reg) const;
  /// The multiple of `bytes` at or below the address of a vector, and its distance from there.
  Pair blockOf(unsigned first, unsigned bytes) const;
  Value laneIsLive(unsigned reg) const;
  /// These three are about the vector that starts at register `first`.
  Value allAreLive(unsigned first) const;
  /// It may be true when no lane is live, which only costs time.
  Value anyIsLive(unsigned first) const;
  /// Whether it can be one access. This updates `partial`.
  Value isWhole(unsigned first, Value vectorAddress);

  /// Whether this thread has a vector that it must access lane by lane. It is null if that cannot
  /// happen.
  Value partial = nullptr;

 private:
  enum class Lanes : uint8_t { All, Any };

  Expr areLive(Lanes lanes, Value mask, unsigned first) const;
  std::optional<unsigned> decidingLane(Lanes lanes, arith::CmpIOp compare) const;

  Value pointers_;
  Value mask_;
  ThreadValues* values_;
  const AxisAnalysis* axes_;
};

Value both(Emitter& emit, Value a, Value b);
Value either(Emitter& emit, Value a, Value b);

}  // namespace mlir::kiln
