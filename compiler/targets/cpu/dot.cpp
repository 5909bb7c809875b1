#include "compiler/targets/cpu/dot.h"

#include "compiler/targets/cpu/sweep.h"

namespace mlir::kiln::cpu {
namespace {

constexpr int64_t kUnrolledSteps = 4;

int64_t panelWidth(DotOp dot, const Processor& processor) {
  const unsigned bits = dot.getType().getElementTypeBitWidth();
  return std::min<int64_t>(shapeOf(dot.getType())[1], 2 * 8 * processor.vectorBytes / bits);
}

}  // namespace

Place packedOrder(OpOperand& operand, const Processor& processor) {
  auto dot = cast<DotOp>(operand.getOwner());
  const unsigned panel =
      (panelWidth(dot, processor) - 1) | bitsOfDimension(shapeOf(dot.getB().getType()), 0);
  return Place::traversing(&operand == &dot.getBMutable() ? panel : 0, numElementsOf(operand.get()),
                           0);
}

void buildDot(DotOp dot, const Buffer& a, const Buffer& b, const Buffer& accumulator,
              const Processor& processor) {
  Emitter& emit = a.start.emitter();
  const int64_t m = shapeOf(dot.getType())[0];
  const int64_t n = shapeOf(dot.getType())[1];
  const int64_t k = shapeOf(dot.getA().getType())[1];
  const int64_t width = panelWidth(dot, processor);
  // The accumulators take half of the registers.
  const int64_t height = std::min<int64_t>(m, processor.vectorRegisters / 4);
  const int64_t steps = std::min(k, kUnrolledSteps);
  const Type row = withLanes(accumulator.element, width);
  const auto number = [&](int64_t value) { return emit.constant(emit.getI64Type(), value); };
  const auto at = [](const Buffer& buffer, Expr position) {
    return advance(buffer.start, position, buffer.element);
  };

  const auto addSteps = [&](Expr firstRow, Expr column, Expr firstStep, ValueRange carried) {
    SmallVector<Value> totals(carried);
    for (int64_t step = 0; step < steps; ++step) {
      const Expr right = readMemory(at(b, column * k + firstStep * width + step * width), row);
      for (int64_t i = 0; i < height; ++i) {
        const Expr left =
            splat(readMemory(at(a, firstRow * k + firstStep + (i * k + step)), a.element), width);
        totals[i] = left.isFloat() && processor.hasFmaAndHalves ? fma(left, right, emit(totals[i]))
                                                                : left * right + emit(totals[i]);
      }
    }
    return totals;
  };
  buildLoop(number(0), number(n), width, {}, [&](Expr column, ValueRange) {
    return buildLoop(number(0), number(m), height, {}, [&](Expr firstRow, ValueRange) {
      const auto addresses = llvm::map_to_vector(llvm::seq(height), [&](int64_t i) {
        return at(accumulator, firstRow * n + column + i * n);
      });
      const auto first = llvm::map_to_vector(
          addresses, [&](Expr address) -> Value { return readMemory(address, row); });
      const SmallVector<Value> totals = buildLoop(number(0), number(k), steps, first,
                                                  std::bind_front(addSteps, firstRow, column));
      for (const auto [address, total] : llvm::zip(addresses, totals))
        writeMemory(address, emit(total));
      return SmallVector<Value>();
    });
  });
}

}  // namespace mlir::kiln::cpu
