#include "compiler/targets/cuda/hopper/wgmma.h"

#include "compiler/lowering/conversions.h"
#include "compiler/lowering/shared_matrix.h"
#include "compiler/targets/cuda/hopper/instructions.h"

namespace mlir::kiln::hopper {

Registers lowerWgmma(Communication& program, DotOp op) {
  const DotShape shape = dotShapeOf(op);
  const Type element = cast<SharedType>(op.getB().getType()).getElementType();
  const FlatLayout layout = flatLayoutOf(op.getType(), op);
  const SharedMatrix b(program, op.getB());
  Registers registers = program.registersOf(op.getAccumulator());
  const size_t accumulatorSize = registers.size();
  std::optional<SharedMatrix> a;
  if (isa<SharedType>(op.getA().getType())) {
    a.emplace(program, op.getA());
  } else {
    llvm::append_range(registers, packWords(program.registersOf(op.getA())));
  }
  fenceRegisters(registers);
  const MutableArrayRef<Expr> accumulator = MutableArrayRef(registers).take_front(accumulatorSize);
  const ArrayRef<Expr> words = ArrayRef(registers).drop_front(accumulatorSize);

  // What this group of warps multiplies for the result from `index` on.
  const auto part = [&](const SharedMatrix& matrix, unsigned (DotShape::*project)(unsigned) const,
                        unsigned index, unsigned kOffset) -> Matrix {
    SmallVector<unsigned> warps(llvm::Log2_32(kWarpsPerGroup));
    for (const unsigned basis : ArrayRef(layout.threads).drop_front(kLaneBits + warps.size()))
      warps.push_back((shape.*project)(basis));
    const Expr offset = matrix.linearOffsetOf(warps, (shape.*project)(index) + kOffset);
    return {program.thread.sharedAddress(offset), matrix.layout(),
            matrix.layout().transposed == (project == &DotShape::inB)};
  };

  const unsigned step = kStepBytes / shape.elementBytes;
  const size_t inRows = 2U << llvm::popcount(layout.registerOf(shape.n - 1));
  const size_t atOnce = std::min<size_t>(inRows, kMaxWgmmaColumns / 2);
  for (unsigned k = 0; k < shape.k; k += step) {
    for (size_t first = 0; first < accumulatorSize; first += atOnce) {
      const unsigned index = layout.indexOf(first);
      const size_t fragment = (k / step * accumulatorSize + first) / inRows;
      multiply(element, a ? std::optional(part(*a, &DotShape::inA, index, k)) : std::nullopt,
               a ? words : words.slice(fragment * kFragmentWords, kFragmentWords),
               part(b, &DotShape::inB, index, k * shape.n), accumulator.slice(first, atOnce));
    }
  }
  commitProducts(program.emit);
  // A change of layout may have come between the product and its loop.
  const bool inFlight = op.getInFlight() && onlyAccumulates(op);
  awaitProducts(program.emit, inFlight ? 1 : 0, inFlight ? MutableArrayRef<Expr>() : accumulator);
  return Registers(accumulator);
}

Registers lowerAwaitDot(Communication& program, AwaitDotOp op) {
  Registers accumulator = program.registersOf(op.getSource());
  awaitProducts(program.emit, 0, accumulator);
  return accumulator;
}

}  // namespace mlir::kiln::hopper
