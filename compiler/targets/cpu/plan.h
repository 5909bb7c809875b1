// Cuts a block of the program into sweeps, each of which is one nest of loops over a tile.
//
// Stores, reductions and other effects are the roots of sweeps, and neighbouring ones share a sweep
// if nothing can tell. Every other tile is computed within the sweeps that need it. It is kept
// whole in a buffer only if
//
//   - its elements are needed in another order, or within a nested block;
//   - several sweeps need it, and it costs more to compute than to read;
//   - it is a load, and a store that may overwrite its memory would come first; or
//   - it ends a chain of hundreds of operations.
#pragma once

#include "compiler/analysis/axis_analysis.h"
#include "compiler/analysis/index_arithmetic.h"
#include "compiler/targets/cpu/place.h"

namespace mlir::kiln::cpu {

struct Sweep {
  /// This tile has the shape that the sweep counts through. It is null for a `print` of no values.
  Value like;
  SmallVector<Operation*> roots;
  /// Tiles that it copies to where their users, such as a loop or a dot, want them.
  SmallVector<OpOperand*> copies;
  /// Tiles that it leaves in buffers of their own.
  SmallVector<Value> kept;
  /// The operations that it computes with its own lanes, apart from index arithmetic.
  SmallVector<Operation*> members;
};

/// A step is a sweep or one operation. The operation works on scalars, has regions, or is a dot or
/// a terminator.
struct Step {
  Operation* op = nullptr;
  Sweep sweep;
  /// The tiles whose buffers nothing reads after it.
  SmallVector<Value> released;
};

class Planner {
 public:
  Planner(Operation* kernel, const AxisAnalysis& axes);

  std::vector<Step> plan(Block& block) const;

  /// The order of a sweep follows the memory that it accesses.
  Place orderOf(const Sweep& sweep) const;
  /// The order of a buffer follows all of the kernel's accesses that have its shape.
  Place orderOf(Value tile) const;

  /// Whether a loop's new tile must wait in a buffer of its own until the iteration ends, as the
  /// old one may be read at other lanes than those that are being replaced.
  bool needsStaging(OpOperand& yielded) const;

 private:
  friend class BlockPlanner;
  /// For the index bits of each dimension, how many accesses are contiguous along it.
  using Votes = SmallVector<std::pair<unsigned, unsigned>, 2>;

  void vote(Operation* access, Votes& votes) const;
  unsigned costOf(Operation* op) const;

  const AxisAnalysis& axes_;
  IndexArithmetic indexArithmetic_;
  /// Roughly the instructions that a vector of each tile takes.
  DenseMap<Value, unsigned> costs_;
  /// Tiles that get a sweep of their own, as they end a long chain.
  DenseSet<Value> cuts_;
  DenseMap<ArrayRef<int64_t>, Votes> votes_;
};

/// The result of a loop or a branch that an operand of it, or of its terminator, becomes. It is
/// null for a condition or a bound.
Value carriedResult(OpOperand& operand);
/// The argument by which a loop's body knows that result; null for a branch.
Value carriedArgument(Value result);

}  // namespace mlir::kiln::cpu
