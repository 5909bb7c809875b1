// The rules of the dialect's operations that their type constraints do not state.
#include "compiler/dialect/dialect.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::kiln {
namespace {

SmallVector<int64_t> withoutAxis(Type type, unsigned axis) {
  SmallVector<int64_t> shape(shapeOf(type));
  shape.erase(shape.begin() + axis);
  return shape;
}

}  // namespace

LogicalResult BroadcastOp::verify() {
  const auto tile = dyn_cast<RankedTensorType>(getSource().getType());
  const auto fits = [](int64_t from, int64_t to) { return from == 1 || from == to; };
  if (!tile || std::ranges::equal(tile.getShape(), getType().getShape(), fits)) return success();
  return emitOpError("repeats only dimensions of extent 1");
}

LogicalResult ReshapeOp::verify() {
  if (numElementsOf(getSource()) == numElementsOf(getResult())) return success();
  return emitOpError("must keep the number of elements");
}

LogicalResult PermuteOp::verify() {
  const ArrayRef<int64_t> source = shapeOf(getSource().getType());
  if (getDims().size() != source.size() || !isPermutationVector(getDims()))
    return emitOpError("must name each dimension of the source once");
  if (llvm::equal(applyPermutation(source, getDims()), shapeOf(getType()))) return success();
  return emitOpError("must give the source's extents in the order of `dims`");
}

LogicalResult ExchangeOp::verify() {
  if (getMask() < numElementsOf(getResult())) return success();
  return emitOpError("has a mask that leads outside the tile");
}

LogicalResult GatherOp::verify() {
  const Type source = getSource().getType();
  if (getAxis() >= shapeOf(source).size()) return emitOpError("has no such axis");
  if (shapeOf(source).size() == shapeOf(getType()).size() &&
      withoutAxis(source, getAxis()) == withoutAxis(getType(), getAxis()))
    return success();
  return emitOpError("may change only the extent of its axis");
}

LogicalResult ReduceOp::verify() {
  if (getSources().empty() || getSources().size() != getCombined().size())
    return emitOpError("must give one result for each source");
  const Type source = getSources()[0].getType();
  if (getAxis() >= shapeOf(source).size()) return emitOpError("has no such axis");
  for (const Type result : getResultTypes()) {
    if (!llvm::equal(shapeOf(result), withoutAxis(source, getAxis())))
      return emitOpError("must give the sources' shape without its axis");
  }
  return success();
}

LogicalResult ReduceOp::verifyRegions() {
  const auto elements =
      llvm::map_to_vector(getSources(), [](Value source) { return getElementTypeOrSelf(source); });
  Block& combiner = getCombiner().front();
  if (llvm::equal(combiner.getArgumentTypes(), llvm::concat<const Type>(elements, elements)) &&
      llvm::equal(combiner.getTerminator()->getOperandTypes(), elements))
    return success();
  return emitOpError("needs a combiner that takes two elements of each source and yields one");
}

LogicalResult DotOp::verify() {
  const auto [rows, depthOfA] = matrixShapeOf(getA().getType());
  const auto [depthOfB, columns] = matrixShapeOf(getB().getType());
  if (depthOfA != depthOfB || matrixShapeOf(getType()) != std::pair(rows, columns))
    return emitOpError("needs operands of M x K and K x N, and an accumulator of M x N");
  if (getInFlight() && getUnit() != DotUnit::wgmma)
    return emitOpError("can be in flight only as a wgmma");
  return success();
}

}  // namespace mlir::kiln
