#include "compiler/analysis/register_need.h"

#include "compiler/analysis/index_arithmetic.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::kiln {
namespace {

/// For indices, constants, and the steps within a function.
constexpr unsigned kOverhead = 16;
/// Elements whose maths is under way at once.
constexpr unsigned kInterleaved = 2;
/// Below the first, ptxas spills even simple code; above the second, a limit gains nothing.
constexpr unsigned kFewest = 40;
constexpr unsigned kMost = 80;

/// Whether it is a function that is a few instructions in line.
bool isApproximated(Operation* op) {
  return isFast(op) && !isa<math::SinOp, math::CosOp, math::PowFOp, math::AtanOp>(op);
}

bool isPlain(Operation* op) {
  using namespace math;
  if (isa<arith::DivFOp, arith::RemFOp, SigmoidOp>(op) || isa<MathDialect>(op->getDialect()))
    return isApproximated(op) || isa<FmaOp, AbsFOp>(op);
  if (auto division = dyn_cast<DivideOp>(op)) return division.getFactor() != nullptr;
  return op->hasTrait<OpTrait::Elementwise>()
             ? !isa<InlinePtxOp>(op)
             : isa<LoadOp, StoreOp, BarrierOp, ArangeOp, BroadcastOp, ReshapeOp, ProgramIdOp,
                   arith::ConstantOp, func::ReturnOp>(op);
}

unsigned wordsOf(Type type, unsigned count) {
  const Type element = getElementTypeOrSelf(type);
  return llvm::divideCeil((element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 64) * count,
                          32);
}

}  // namespace

std::optional<unsigned> ampleRegisters(func::FuncOp kernel) {
  Block& body = kernel.front();
  if (!llvm::all_of(llvm::make_pointer_range(body), isPlain) ||
      llvm::none_of(llvm::make_pointer_range(body), isApproximated))
    return std::nullopt;

  const IndexArithmetic indexArithmetic(kernel);
  const auto isHeld = [&](Value value) {
    return isa<RankedTensorType>(value.getType()) && !indexArithmetic.contains(value) &&
           !isa<LoadOp, BroadcastOp>(value.getDefiningOp());
  };
  // Addresses, and what all elements share.
  unsigned fixed = 0;
  unsigned loaded = 0;
  unsigned stored = 0;
  // What one element needs at once, found by going back from the end.
  DenseSet<Value> live;
  unsigned words = 0;
  unsigned mostWords = 0;
  for (Operation& op : llvm::reverse(body)) {
    if (const Value pointers = accessedPointers(&op)) {
      const unsigned count = numRegistersOf(pointers.getType());
      // Single elements are not packed, and a gather has an address for each.
      const bool isVector =
          count > 1 && layoutOf(pointers.getType()).run(shapeOf(pointers.getType()).size() - 1) > 1;
      (isa<LoadOp>(op) ? loaded : stored) +=
          isVector ? wordsOf(pointeesOf(pointers.getType()), count) : count;
      fixed += indexArithmetic.contains(pointers) ? 2 : 2 * count;
    }
    if (auto broadcast = dyn_cast<BroadcastOp>(op);
        broadcast && isa<FloatType>(getElementTypeOrSelf(broadcast.getType()))) {
      const Value source = broadcast.getSource();
      if (!source.getDefiningOp<arith::ConstantOp>())
        fixed += wordsOf(source.getType(), numRegistersOf(source.getType()));
    }
    for (const Value result : op.getResults())
      words -= live.erase(result) ? wordsOf(result.getType(), 1) : 0;
    for (const Value operand : op.getOperands())
      words += isHeld(operand) && live.insert(operand).second ? wordsOf(operand.getType(), 1) : 0;
    mostWords = std::max(mostWords, words);
  }
  // Results take the place of the loaded elements that they are made from.
  const unsigned need = std::max(loaded, stored) + fixed + kInterleaved * mostWords + kOverhead;
  const unsigned ample = std::max<unsigned>(llvm::alignTo(need, 8), kFewest);
  return ample <= kMost ? std::optional(ample) : std::nullopt;
}

}  // namespace mlir::kiln
