// A slice is the part of a region that some values and operations need. It can run a second time,
// either a few iterations ahead or on another warp.
#pragma once

#include "compiler/dialect/dialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::kiln {

class Slice {
 public:
  /// Values that are defined outside `root` are taken as given. If `root` is a loop, so is its
  /// induction variable.
  Slice(Operation* root, bool (*mayRepeat)(Operation*)) : root_(root), mayRepeat_(mayRepeat) {}

  /// Adds the values and all that they depend on.
  void need(ValueRange values);
  /// Adds the loops and branches around `op`, so that a copy reaches its place as often.
  void reach(Operation* op);
  /// Adds `op` itself too, whatever it is.
  void include(Operation* op);
  /// Takes an operation's results as given.
  void assume(Operation* op) { values_.insert_range(op->getResults()); }

  /// False if something that is needed may not be repeated.
  bool isPossible() const { return possible_; }
  bool contains(Value value) const { return values_.contains(value); }

  /// Builds the slice's part of `block`. Its loops carry, and its branches give, only what it
  /// needs.
  void copy(Block& block, OpBuilder& builder, IRMapping& mapping) const;
  /// Returns the mapped copy of each of `values` whose counterpart in `keys` is in the slice.
  SmallVector<Value> select(ValueRange keys, ValueRange values, const IRMapping& mapping) const;
  void mapSelected(ValueRange keys, ValueRange copies, IRMapping& mapping) const;

 private:
  void visit(Value value, SmallVectorImpl<Value>& pending);
  void enter(Operation* op, SmallVectorImpl<Value>& pending);
  void copy(scf::ForOp loop, OpBuilder& builder, IRMapping& mapping) const;
  void copy(scf::IfOp branch, OpBuilder& builder, IRMapping& mapping) const;

  Operation* root_;
  bool (*mayRepeat_)(Operation*);
  DenseSet<Value> values_;
  DenseSet<Operation*> operations_;
  bool possible_ = true;
};

}  // namespace mlir::kiln
