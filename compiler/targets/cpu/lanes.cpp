#include "compiler/targets/cpu/lanes.h"

#include <numeric>

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::kiln::cpu {

unsigned lanesOf(Value x) {
  const auto vector = dyn_cast<VectorType>(x.getType());
  return vector ? vector.getNumElements() : 1;
}

Type withLanes(Type element, unsigned lanes) {
  return lanes == 1 ? element : VectorType::get(lanes, element);
}

Expr splat(Expr scalar, unsigned lanes) {
  if (lanes == 1) return scalar;
  const auto type = VectorType::get(lanes, scalar.getType());
  if (Attribute number; matchPattern(scalar, m_Constant(&number)))
    return scalar.emitter().constant(SplatElementsAttr::get(type, number));
  return scalar.emitter().make<vector::BroadcastOp>(type, scalar);
}

Expr pickLanes(Expr x, unsigned lanes, function_ref<unsigned(unsigned)> source) {
  Emitter& emit = x.emitter();
  if (SplatElementsAttr number; matchPattern(x, m_Constant(&number)))
    x = emit.constant(number.getSplatValue<TypedAttr>());
  if (lanesOf(x) == 1) return splat(x, lanes);
  if (lanes == 1) return emit.make<vector::ExtractOp>(x, int64_t{source(0)});
  const auto sources =
      llvm::map_to_vector(llvm::seq(lanes), [&](unsigned i) { return int64_t{source(i)}; });
  if (llvm::equal(sources, llvm::seq<int64_t>(lanesOf(x)))) return x;
  return emit.make<vector::ShuffleOp>(x, x, sources);
}

Expr concatenate(ArrayRef<Expr> pieces) {
  if (pieces.size() == 1) return pieces[0];
  Emitter& emit = pieces[0].emitter();
  if (lanesOf(pieces[0]) == 1) {
    return emit.make<vector::FromElementsOp>(withLanes(pieces[0].getType(), pieces.size()),
                                             SmallVector<Value>(pieces));
  }
  const Expr low = concatenate(pieces.take_front(pieces.size() / 2));
  const Expr high = concatenate(pieces.take_back(pieces.size() / 2));
  return emit.make<vector::ShuffleOp>(low, high,
                                      llvm::to_vector(llvm::seq<int64_t>(2 * lanesOf(low))));
}

std::optional<bool> constantMask(Value mask) {
  APInt bit;
  return matchPattern(mask, m_ConstantInt(&bit)) ? std::optional(bit.isOne()) : std::nullopt;
}

}  // namespace mlir::kiln::cpu
