// Builds `arith` and `math` operations with C++ operators, on scalars, tiles or vectors.
#pragma once

#include <kiln/number.h>

#include <optional>

#include "compiler/dialect/dialect.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

namespace mlir::kiln {

namespace dsl = ::kiln;

class Expr;

/// A builder for the body of one function, which keeps one copy of each constant.
class Emitter : public ImplicitLocOpBuilder {
 public:
  /// Starts at the end of `entry`.
  Emitter(Location location, Block* entry);

  ModuleOp module() const { return entry_->getParent()->getParentOfType<ModuleOp>(); }

  Expr operator()(Value value);
  /// A scalar, or a tile or vector of one number. An integer wraps to the type's width.
  Expr constant(Type type, dsl::Number number);
  Expr constant(TypedAttr scalar);

  template <class OpType, class... Arguments>
  Expr make(Arguments&&... arguments);

  /// `condition ? onTrue() : onFalse()`, of which only one side runs.
  SmallVector<Value> choose(Value condition, function_ref<SmallVector<Value>()> onTrue,
                            function_ref<SmallVector<Value>()> onFalse);
  void when(Value condition, function_ref<void()> body);
  /// Builds an `scf.for` from 0 to `count`. `body` takes the induction variable and then the
  /// carried values, and ends with an `scf.yield`.
  SmallVector<Value> repeat(Expr count, ValueRange carried, function_ref<void(ValueRange)> body);
  /// An `scf.while` that runs `body` for as long as the first of the values is true. `body` takes
  /// the others, and ends with an `scf.yield` of all of them.
  SmallVector<Value> repeatWhile(ValueRange first, function_ref<void(ValueRange)> body);

 private:
  Block* entry_;
  DenseMap<Attribute, Value> constants_;
};

/// A value and the place to build more. Its operators treat integers as unsigned.
class Expr : public Value {
 public:
  Expr(Emitter& emitter, Value value) : Value(value), emitter_(&emitter) {}

  Emitter& emitter() const { return *emitter_; }
  bool isFloat() const { return isa<FloatType>(getElementTypeOrSelf(getType())); }
  unsigned width() const { return getElementTypeOrSelf(getType()).getIntOrFloatBitWidth(); }
  Expr constant(dsl::Number number) const { return emitter_->constant(getType(), number); }

  /// Reinterprets the bits as elements of another type.
  Expr bitcast(Type element) const;
  /// The same bits as an integer.
  Expr bits() const { return bitcast(emitter_->getIntegerType(width())); }
  /// Truncates or extends an integer.
  Expr resize(unsigned newWidth, bool isSigned = false) const;

 private:
  Emitter* emitter_;
};

template <class OpType, class... Arguments>
Expr Emitter::make(Arguments&&... arguments) {
  return {*this, OpType::create(*this, std::forward<Arguments>(arguments)...)->getResult(0)};
}

/// An `Expr`, or a number that takes the type of the `Expr` beside it.
struct Term {
  Term(Expr expr) : expr(expr) {}
  template <dsl::Numeric T>
  Term(T number) : number(number) {}

  Expr like(const Term& other) const { return expr ? *expr : other.expr->constant(number); }

  std::optional<Expr> expr;
  dsl::Number number = 0;
};

Expr operator+(const Term& a, const Term& b);
Expr operator-(const Term& a, const Term& b);
Expr operator*(const Term& a, const Term& b);
/// Only floats can be divided.
Expr operator/(const Term& a, const Term& b);
Expr operator&(const Term& a, const Term& b);
Expr operator|(const Term& a, const Term& b);
Expr operator^(const Term& a, const Term& b);
Expr operator<<(const Term& a, const Term& b);
Expr operator>>(const Term& a, const Term& b);
Expr operator<(const Term& a, const Term& b);
inline Expr operator>(const Term& a, const Term& b) { return b < a; }
Expr operator-(Expr x);
Expr operator~(Expr x);
Expr equal(const Term& a, const Term& b);

Expr select(Expr condition, const Term& a, const Term& b);
Expr fma(Expr a, const Term& b, const Term& c);
Expr abs(Expr x);
Expr isNan(Expr x);
/// Whether a scalar is true, or all lanes of a vector are.
Expr allOf(Expr mask);
/// Gives `usual` where `isUsual` holds. Other lanes take what `rare` builds, in a branch.
Expr unlessRare(Expr isUsual, Expr usual, function_ref<Expr()> rare);
/// The xor of the bases whose bits are set in `bits`.
Expr combineBases(ArrayRef<unsigned> bases, Expr bits);

}  // namespace mlir::kiln
