// Chooses a layout for each tile of a kernel.
//
// Tiles that elementwise operations or control flow connect form a group, and share a layout.
// Operations that change the shape link groups: the layout on one side gives the one on the other
// for which no element moves between threads. The largest group chooses first, for its loads and
// stores, and its choice spreads along the links to every group whose own accesses can live with
// it. Before all of them come the groups of products, whose layouts are the hardware's.
#pragma once

#include "compiler/analysis/axis_analysis.h"
#include "compiler/analysis/index_arithmetic.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace mlir::kiln {

/// An owner has one layout. It is a tile, or an operation that stands for those of its operands
/// whose layout does not follow from its result's.
using Owner = llvm::PointerUnion<Value, Operation*>;

/// Returns the owner whose layout a tile must have at this use.
Owner ownerOf(OpOperand& use);

/// The layout of `shape` in which each thread holds what its elements of `from` map to.
LayoutAttr project(LayoutAttr from, ArrayRef<int64_t> fromShape, const BitMap& map,
                   ArrayRef<int64_t> shape);
/// Maps the index into a reduction's sources to the index into its results.
BitMap resultBitsOf(ReduceOp reduce);

class LayoutGroups {
 public:
  /// `operations` are all but the index arithmetic, which connects nothing.
  LayoutGroups(ArrayRef<Operation*> operations, const AxisAnalysis& axes,
               const IndexArithmetic& indexArithmetic);

  LayoutAttr layoutFor(Owner owner) const { return layouts_.lookup(groups_.getLeaderValue(owner)); }
  /// Returns the owners that are tiles.
  SmallVector<Value> tiles() const;

  /// Whether, in that layout, a warp uses all of each sector that the access touches.
  bool coalesces(Operation* access, LayoutAttr encoding) const;
  /// Returns a layout for an access that would not coalesce in its owner's layout. If that is the
  /// layout of a `dot`, the result is a few shuffles away from it.
  LayoutAttr nearest(Operation* access, Owner owner) const;

 private:
  struct Link {
    Owner to;
    BitMap map;
  };

  /// The blocked layout in which the widest of the accesses is one vector a thread.
  LayoutAttr bestFor(ArrayRef<Operation*> accesses, ArrayRef<int64_t> shape) const;
  void connect(Operation* op);
  void link(Operation* op);
  void spread(Owner leader, LayoutAttr layout);
  SmallVector<Operation*> hottestAccesses(Owner leader) const;

  MLIRContext* context_;
  unsigned numWarps_;
  const AxisAnalysis& axes_;
  const IndexArithmetic& indexArithmetic_;
  llvm::EquivalenceClasses<Owner> groups_;
  DenseMap<ArrayRef<int64_t>, Owner> disjoint_;
  /// The leaders of the groups that have a `dot`.
  SmallVector<Owner> products_;
  /// The key of these three maps is a group's leader.
  DenseMap<Owner, SmallVector<Link, 1>> links_;
  DenseMap<Owner, SmallVector<Operation*>> accesses_;
  DenseMap<Owner, LayoutAttr> layouts_;
};

}  // namespace mlir::kiln
