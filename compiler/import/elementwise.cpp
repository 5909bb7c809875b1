// Kiln's arithmetic in `arith` and `math`. Where those leave a result undefined, as for a long
// shift, a guard gives it Kiln's.
#include "compiler/import/import.h"
#include "dsl/trace/attributes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

namespace mlir::kiln {
namespace {

using dsl::Op;

/// A guard hides its operation from the axis analysis, so none is built for a harmless constant.
std::optional<APInt> constantOf(Value value) {
  if (auto broadcast = value.getDefiningOp<BroadcastOp>()) value = broadcast.getSource();
  APInt constant;
  return matchPattern(value, m_ConstantInt(&constant)) ? std::optional(constant) : std::nullopt;
}

template <class SignedOp, class UnsignedOp>
Expr bySign(bool isSigned, Expr a, Expr b) {
  return isSigned ? a.emitter().make<SignedOp>(a, b) : a.emitter().make<UnsignedOp>(a, b);
}

Expr divideIntegers(Op op, ArrayRef<Expr> x, bool isSigned) {
  const std::optional<APInt> constant = constantOf(x[1]);
  if (constant && constant->isOne()) return op == Op::divide ? x[0] : x[0].constant(0);
  if (constant && !constant->isZero() && !constant->isAllOnes()) {
    return op == Op::divide ? bySign<arith::DivSIOp, arith::DivUIOp>(isSigned, x[0], x[1])
                            : bySign<arith::RemSIOp, arith::RemUIOp>(isSigned, x[0], x[1]);
  }
  const auto optional = [&](size_t index) { return index < x.size() ? Value(x[index]) : Value(); };
  return x[0].emitter().make<DivideOp>(x[0], x[1], optional(2), optional(3), !isSigned,
                                       op == Op::remainder);
}

/// A count outside 0 to width - 1 shifts everything out.
Expr shift(Op op, Expr x, Expr count, bool isSigned) {
  const std::optional<APInt> constant = constantOf(count);
  const bool inRange = constant && constant->ult(x.width());
  if (op == Op::shift_right && isSigned) {
    if (!inRange) count = x.emitter().make<arith::MinUIOp>(count, x.constant(x.width() - 1));
    return x.emitter().make<arith::ShRSIOp>(x, count);
  }
  const auto apply = [&](Expr by) { return op == Op::shift_left ? x << by : x >> by; };
  return inRange ? apply(count) : select(count < x.width(), apply(count & (x.width() - 1)), 0);
}

Expr compare(Op op, Expr a, Expr b, bool isSigned) {
  using Float = arith::CmpFPredicate;
  using Integer = arith::CmpIPredicate;
  const auto build = [&](Float onFloats, Integer onSigned, Integer onUnsigned) {
    return a.isFloat() ? a.emitter().make<arith::CmpFOp>(onFloats, a, b)
                       : a.emitter().make<arith::CmpIOp>(isSigned ? onSigned : onUnsigned, a, b);
  };
  switch (op) {
    case Op::equal: return build(Float::OEQ, Integer::eq, Integer::eq);
    case Op::not_equal: return build(Float::UNE, Integer::ne, Integer::ne);
    case Op::less: return build(Float::OLT, Integer::slt, Integer::ult);
    case Op::less_equal: return build(Float::OLE, Integer::sle, Integer::ule);
    case Op::greater: return build(Float::OGT, Integer::sgt, Integer::ugt);
    default: return build(Float::OGE, Integer::sge, Integer::uge);
  }
}

Expr onIntegers(Op op, ArrayRef<Expr> x, bool isSigned) {
  switch (op) {
    case Op::divide:
    case Op::remainder: return divideIntegers(op, x, isSigned);
    case Op::maximum:
    case Op::fmax: return bySign<arith::MaxSIOp, arith::MaxUIOp>(isSigned, x[0], x[1]);
    case Op::minimum:
    case Op::fmin: return bySign<arith::MinSIOp, arith::MinUIOp>(isSigned, x[0], x[1]);
    case Op::fma: return x[0] * x[1] + x[2];
    case Op::bit_and: return x[0] & x[1];
    case Op::bit_or: return x[0] | x[1];
    case Op::bit_xor: return x[0] ^ x[1];
    case Op::bit_not: return ~x[0];
    case Op::popcount: return x[0].emitter().make<math::CtPopOp>(x[0]);
    case Op::countl_zero: return x[0].emitter().make<math::CountLeadingZerosOp>(x[0]);
    default: return shift(op, x[0], x[1], isSigned);
  }
}

/// Most functions have the same name in the `math` dialect.
std::string floatOpName(Op op) {
  switch (op) {
    case Op::divide: return "arith.divf";
    case Op::remainder: return "arith.remf";
    case Op::maximum: return "arith.maximumf";
    case Op::minimum: return "arith.minimumf";
    case Op::fmax: return "arith.maxnumf";
    case Op::fmin: return "arith.minnumf";
    case Op::round: return "math.roundeven";
    case Op::pow: return "math.powf";
    default: return "math." + std::string(dsl::info(op).name);
  }
}

Expr onFloats(const dsl::Node& node, ArrayRef<Expr> x) {
  Emitter& emit = x[0].emitter();
  if (node.op == Op::sigmoid) return emit.make<SigmoidOp>(x[0], node.fast);
  if (node.op == Op::normcdf && node.fast)
    return emit.make<math::ErfcOp>(x[0] * -std::sqrt(0.5), arith::FastMathFlags::afn) * 0.5;
  if (dsl::is_library_call(node.op)) {
    const StringRef name = node.op == Op::ieee_remainder ? "remainder" : dsl::info(node.op).name;
    return emit.make<LibraryCallOp>(x[0].getType(), name, SmallVector<Value>(x.begin(), x.end()));
  }
  OperationState state(emit.getLoc(), floatOpName(node.op));
  state.operands.append(x.begin(), x.end());
  state.addTypes(x[0].getType());
  if (node.fast) {
    state.addAttribute("fastmath",
                       emit.getAttr<arith::FastMathFlagsAttr>(arith::FastMathFlags::afn));
  }
  return emit(emit.OpBuilder::create(state)->getResult(0));
}

}  // namespace

Expr importElementwise(const dsl::Node& node, ArrayRef<Expr> operands, dsl::DType dtype) {
  const bool isSigned = dtype.is_signed_integer();
  if (dsl::info(node.op).rule == dsl::TypeRule::comparison) {
    return compare(node.op, operands[0], operands[1], isSigned);
  }
  switch (node.op) {
    case Op::add: return operands[0] + operands[1];
    case Op::subtract: return operands[0] - operands[1];
    case Op::multiply: {
      const Expr product = operands[0] * operands[1];
      if (dsl::attribute::get<dsl::attribute::Unfused>(node))
        product.getDefiningOp()->setAttr(kExactAttr, product.emitter().getUnitAttr());
      return product;
    }
    case Op::negate: return -operands[0];
    case Op::abs: return abs(operands[0]);
    default:
      if (!dtype.is_float()) return onIntegers(node.op, operands, isSigned);
  }
  const Expr result = onFloats(node, operands);
  if (node.exact) result.getDefiningOp()->setAttr(kExactAttr, result.emitter().getUnitAttr());
  return result;
}

}  // namespace mlir::kiln
