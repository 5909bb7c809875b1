#pragma once

#include "compiler/analysis/axis_analysis.h"
#include "compiler/analysis/index_arithmetic.h"
#include "compiler/targets/target.h"
#include "llvm/ADT/ScopedHashTable.h"

namespace mlir::kiln {

/// The scalars that one thread holds of each value of the program.
///
/// Index arithmetic is built only when an element is asked for, and where. So the masks and
/// addresses of single lanes end up in the rare branch that needs them, not on the main path.
class ThreadValues {
  using Table = llvm::ScopedHashTable<std::pair<Value, unsigned>, Value>;

 public:
  ThreadValues(Operation* kernel, const AxisAnalysis& axes, Emitter& emit, const Target& target,
               Thread& thread);

  /// The type of an element. Floats narrower than f32 are held as their bits.
  Type scalarType(Type type) const;

  /// The element in register `reg`. A scalar is the same in every register.
  Expr get(Value value, unsigned reg);
  void set(Value value, unsigned reg, Value scalar);
  /// How many neighbouring registers are known to be equal. `get` reads only the first of them.
  unsigned repeats(Value value);
  /// Returns all registers of the first value, then all of the second, and so on.
  SmallVector<Value> getAll(ValueRange values);
  void setAll(ValueRange values, ValueRange scalars);

  /// Whether `get` builds this operation's elements on demand.
  bool isLazy(Operation* op) const { return indexArithmetic_.contains(op); }
  /// Builds one element of an operation that has no effects.
  Expr compute(Operation* op, unsigned reg);

  /// Where an element of a broadcast, reshape or permute comes from.
  unsigned sourceRegister(Operation* op, unsigned reg);

  /// `pointer` moved by `offset` elements of `bytes` each.
  Expr advance(Expr pointer, Expr offset, unsigned bytes);
  /// In ping-pong, the id is relative to the thread's consumer warp group.
  Expr threadId() const { return threadId_; }
  /// Whether those bits of the thread's id are clear.
  Expr hasNoneOf(unsigned threadBits) const { return equal(threadId_ & threadBits, 0); }
  /// The xor of the bases whose bits are set in the thread's id, as an i32.
  Expr ofThread(ArrayRef<unsigned> bases) const { return combineBases(bases, threadId_); }

  /// Forgets, when it ends, what was built in its scope. Open one for each nested region.
  class Scope {
   public:
    explicit Scope(ThreadValues& values) : scope_(values.table_) {}

   private:
    Table::ScopeTy scope_;
  };

 private:
  Expr build(Operation* op, unsigned reg);
  Expr elementwise(Operation* op, unsigned reg);
  std::optional<Expr> countFromNeighbour(Operation* op, unsigned reg);
  std::optional<Expr> compareByDistance(Operation* op, unsigned reg);
  std::optional<Expr> equalByDistance(arith::CmpIOp compare, unsigned reg);
  Expr constant(arith::ConstantOp op);
  Expr arange(ArangeOp op, unsigned reg);
  Expr toInteger(ToIntegerOp op, Expr x);
  Expr lookup(LookupOp op, Expr index);
  Expr inlinePtx(InlinePtxOp op, unsigned reg);
  Expr threadCoordinate(const LinearLayout& layout, unsigned dim);

  const AxisAnalysis& axes_;
  DenseMap<Value, unsigned> repeats_;
  DenseMap<Operation*, std::vector<unsigned>> sourceRegisters_;
  Emitter& emit_;
  const Target& target_;
  Thread& thread_;
  IndexArithmetic indexArithmetic_;
  Expr threadId_;
  bool hasDot_ = false;
  Table table_;
  Scope outermost_{*this};
};

}  // namespace mlir::kiln
