#pragma once

#include "compiler/dialect/expr.h"
#include "compiler/interface.h"
#include "dsl/trace/launch/hoisting.h"

namespace mlir::kiln {

/// Tells the IR what the launch has tested and computed; see dsl/trace/launch/.
class LaunchFacts {
 public:
  LaunchFacts(const dsl::Trace& trace, const dsl::Assumptions& assumptions);

  /// How many i64 arguments follow the kernel's own.
  size_t numHoisted() const { return hoisting_.num_words(); }

  /// The node's result, of that type, if the kernel need not compute it.
  std::optional<Expr> given(const dsl::Node& node, Type type, ArrayRef<Expr> operands,
                            ArrayRef<Expr> hoisted) const;
  /// For an integer division, returns its divisor's factor and shift in the dividend's shape. The
  /// result is empty if the launch has not computed them.
  SmallVector<Expr> multiplier(const dsl::Node& node, Type type, ArrayRef<Expr> hoisted) const;
  /// Returns the value, annotated with what is known of it.
  Expr annotate(dsl::ValueId id, Expr value) const;

 private:
  struct Known {
    int64_t multiple = 1;
    bool isOne = false;
    /// See `kiln.narrow`.
    std::optional<bool> isNatural;
    std::optional<int> equalOperand;
  };

  dsl::ValueGraph graph_;
  dsl::Hoisting hoisting_;
  DenseMap<dsl::ValueId, Known> known_;
};

}  // namespace mlir::kiln
