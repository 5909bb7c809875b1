#include "compiler/dialect/expr.h"

#include <map>

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::kiln {
namespace {

template <class IntegerOp, class FloatOp = IntegerOp>
Expr binary(const Term& a, const Term& b) {
  const Expr left = a.like(b);
  const Expr right = b.like(a);
  Emitter& emit = left.emitter();
  return left.isFloat() ? emit.make<FloatOp>(left, right) : emit.make<IntegerOp>(left, right);
}

Expr compare(arith::CmpIPredicate onIntegers, arith::CmpFPredicate onFloats, const Term& a,
             const Term& b) {
  const Expr left = a.like(b);
  const Expr right = b.like(a);
  Emitter& emit = left.emitter();
  return left.isFloat() ? emit.make<arith::CmpFOp>(onFloats, left, right)
                        : emit.make<arith::CmpIOp>(onIntegers, left, right);
}

}  // namespace

Emitter::Emitter(Location location, Block* entry)
    : ImplicitLocOpBuilder(location, entry, entry->end()), entry_(entry) {}

Expr Emitter::operator()(Value value) { return {*this, value}; }

Expr Emitter::constant(TypedAttr scalar) {
  Value& value = constants_[scalar];
  if (!value) {
    const InsertionGuard guard(*this);
    setInsertionPointToStart(entry_);
    value = arith::ConstantOp::create(*this, scalar);
  }
  return {*this, value};
}

Expr Emitter::constant(Type type, dsl::Number number) {
  const Type element = getElementTypeOrSelf(type);
  const TypedAttr scalar =
      isa<FloatType>(element)
          ? TypedAttr(getFloatAttr(element, number.to_double()))
          : getIntegerAttr(
                element, APInt(64, number.encode(dsl::u64)).trunc(element.getIntOrFloatBitWidth()));
  if (const auto vector = dyn_cast<VectorType>(type))
    return constant(SplatElementsAttr::get(vector, scalar));
  return type == element ? constant(scalar) : make<BroadcastOp>(type, constant(scalar));
}

SmallVector<Value> Emitter::choose(Value condition, function_ref<SmallVector<Value>()> onTrue,
                                   function_ref<SmallVector<Value>()> onFalse) {
  const auto side = [this](function_ref<SmallVector<Value>()> body) {
    return [this, body](OpBuilder&, Location) { scf::YieldOp::create(*this, body()); };
  };
  return scf::IfOp::create(*this, condition, side(onTrue), side(onFalse)).getResults();
}

void Emitter::when(Value condition, function_ref<void()> body) {
  scf::IfOp::create(*this, condition, [&](OpBuilder&, Location) {
    body();
    scf::YieldOp::create(*this);
  });
}

SmallVector<Value> Emitter::repeat(Expr count, ValueRange carried,
                                   function_ref<void(ValueRange)> body) {
  const Expr zero = count.constant(0);
  auto loop = scf::ForOp::create(
      *this, zero, count, count.constant(1), carried,
      [](OpBuilder&, Location, Value, ValueRange) {}, /*unsignedCmp=*/true);
  const InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  body(loop.getBody()->getArguments());
  return loop.getResults();
}

SmallVector<Value> Emitter::repeatWhile(ValueRange first, function_ref<void(ValueRange)> body) {
  const auto test = [](OpBuilder& builder, Location location, ValueRange all) {
    scf::ConditionOp::create(builder, location, all[0], all.drop_front());
  };
  const auto buildBody = [&](OpBuilder&, Location, ValueRange carried) { body(carried); };
  return scf::WhileOp::create(*this, first.drop_front().getTypes(), first, test, buildBody)
      .getResults();
}

Expr Expr::bitcast(Type element) const {
  const Type type = withElementType(getType(), getElementTypeOrSelf(element));
  return type == getType() ? *this : emitter_->make<arith::BitcastOp>(type, *this);
}

Expr Expr::resize(unsigned newWidth, bool isSigned) const {
  const Type type = integersLike(getType(), newWidth);
  if (newWidth == width()) return *this;
  if (newWidth < width()) return emitter_->make<arith::TruncIOp>(type, *this);
  return isSigned ? emitter_->make<arith::ExtSIOp>(type, *this)
                  : emitter_->make<arith::ExtUIOp>(type, *this);
}

Expr operator+(const Term& a, const Term& b) { return binary<arith::AddIOp, arith::AddFOp>(a, b); }
Expr operator-(const Term& a, const Term& b) { return binary<arith::SubIOp, arith::SubFOp>(a, b); }
Expr operator*(const Term& a, const Term& b) { return binary<arith::MulIOp, arith::MulFOp>(a, b); }
Expr operator/(const Term& a, const Term& b) { return binary<arith::DivFOp>(a, b); }
Expr operator&(const Term& a, const Term& b) { return binary<arith::AndIOp>(a, b); }
Expr operator|(const Term& a, const Term& b) { return binary<arith::OrIOp>(a, b); }
Expr operator^(const Term& a, const Term& b) { return binary<arith::XOrIOp>(a, b); }
Expr operator<<(const Term& a, const Term& b) { return binary<arith::ShLIOp>(a, b); }
Expr operator>>(const Term& a, const Term& b) { return binary<arith::ShRUIOp>(a, b); }

Expr operator<(const Term& a, const Term& b) {
  return compare(arith::CmpIPredicate::ult, arith::CmpFPredicate::OLT, a, b);
}

Expr equal(const Term& a, const Term& b) {
  return compare(arith::CmpIPredicate::eq, arith::CmpFPredicate::OEQ, a, b);
}

Expr operator-(Expr x) { return x.isFloat() ? x.emitter().make<arith::NegFOp>(x) : 0 - x; }

Expr operator~(Expr x) { return x ^ -1; }

Expr select(Expr condition, const Term& a, const Term& b) {
  return condition.emitter().make<arith::SelectOp>(condition, a.like(b), b.like(a));
}

Expr fma(Expr a, const Term& b, const Term& c) {
  return a.emitter().make<math::FmaOp>(a, b.like(a), c.like(a));
}

Expr abs(Expr x) {
  return x.isFloat() ? x.emitter().make<math::AbsFOp>(x) : x.emitter().make<math::AbsIOp>(x);
}

Expr isNan(Expr x) { return x.emitter().make<arith::CmpFOp>(arith::CmpFPredicate::UNO, x, x); }

Expr allOf(Expr mask) {
  const auto vector = dyn_cast<VectorType>(mask.getType());
  if (!vector) return mask;
  Emitter& emit = mask.emitter();
  return equal(emit.make<LLVM::BitcastOp>(emit.getIntegerType(vector.getNumElements()), mask), -1);
}

Expr unlessRare(Expr isUsual, Expr usual, function_ref<Expr()> rare) {
  Emitter& emit = usual.emitter();
  const auto mixed = [&]() -> SmallVector<Value> {
    return {isa<VectorType>(usual.getType()) ? select(isUsual, usual, rare()) : rare()};
  };
  return emit(emit.choose(allOf(isUsual), [&] { return SmallVector<Value>{usual}; }, mixed)[0]);
}

Expr combineBases(ArrayRef<unsigned> bases, Expr bits) {
  // Bits that move by the same distance move together.
  std::map<int, unsigned> byDistance;
  for (const auto [bit, basis] : llvm::enumerate(bases)) {
    for (unsigned rest = basis; rest != 0; rest &= rest - 1)
      byDistance[llvm::countr_zero(rest) - static_cast<int>(bit)] |= 1U << bit;
  }
  Expr sum = bits.constant(0);
  for (const auto& [distance, moved] : byDistance)
    sum = sum ^ (distance < 0 ? (bits & moved) >> -distance : (bits & moved) << distance);
  return sum;
}

}  // namespace mlir::kiln
