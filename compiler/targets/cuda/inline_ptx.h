#pragma once

#include "compiler/dialect/expr.h"

namespace mlir::kiln {

/// One PTX instruction, for what LLVM cannot say: predication, exact rounding modes and the like.
/// Declare the results first; each declaration returns the text that stands for the register.
class InlinePtx {
 public:
  explicit InlinePtx(Emitter& emit) : emit_(emit) {}

  std::string result(Type type);
  std::string operand(Value value);
  /// A list in braces.
  std::string operands(ArrayRef<Expr> values);
  /// The value that result number `index` keeps if the instruction's predicate is false.
  void initialise(unsigned index, Value value);
  /// The prefix that predicates an instruction; empty for a null predicate.
  std::string guard(Value predicate);

  /// An instruction that may be moved, merged or dropped.
  SmallVector<Value> emitPure(const Twine& text) { return emit(text, false); }
  /// An instruction that keeps its place among others of its kind.
  SmallVector<Value> emitOrdered(const Twine& text) { return emit(text, true); }

 private:
  SmallVector<Value> emit(const Twine& text, bool ordered);
  std::string add(const Twine& constraint);

  Emitter& emit_;
  SmallVector<Type> results_;
  SmallVector<Value> operands_;
  SmallVector<std::string> constraints_;
};

/// PTX's name for the operands of a tensor-core instruction.
std::string tensorCoreName(Type element);

}  // namespace mlir::kiln
