#include "compiler/lowering/histogram.h"

namespace mlir::kiln {

Registers lowerHistogram(Communication& program, HistogramOp op) {
  const FlatLayout to = flatLayoutOf(op.getType(), op);
  const Registers bins = program.registersOf(op.getBins());
  const Registers masks = program.registersOf(op.getMask());
  const Expr firstBin = program.values.ofThread(to.threads);
  const Expr memory = program.acquire(op.getType().getNumElements() * sizeof(int32_t));
  program.inThreadsWithout(to.redundantThreadBits(), [&] {
    for (unsigned reg = 0; reg < to.numRegisters(); ++reg)
      program.write(memory, firstBin + to.indexOf(reg), firstBin.constant(0));
  });
  program.thread.barrier();
  const Expr isOwner =
      program.values.hasNoneOf(layoutOf(op.getBins().getType()).redundantThreadBits());
  for (const auto [bin, mask] : llvm::zip(bins, masks)) {
    program.emit.when(isOwner & mask, [&] {
      LLVM::AtomicRMWOp::create(program.emit, LLVM::AtomicBinOp::add,
                                program.values.advance(memory, bin, sizeof(int32_t)),
                                firstBin.constant(1), LLVM::AtomicOrdering::monotonic);
    });
  }
  program.thread.barrier();
  Registers counts;
  for (unsigned reg = 0; reg < to.numRegisters(); ++reg)
    counts.push_back(program.read(memory, firstBin + to.indexOf(reg), firstBin.getType())[0]);
  return counts;
}

}  // namespace mlir::kiln
