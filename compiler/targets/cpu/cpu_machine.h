#pragma once

#include "compiler/targets/host.h"

namespace mlir::kiln {

/// A host processor, whose maths takes scalars and vectors, and gives both the same bits.
class CpuMachine : public Machine {
 public:
  explicit CpuMachine(const Processor& processor) : processor(processor) {}

  /// Null, with an error reported, if the module names no processor.
  static std::unique_ptr<CpuMachine> of(ModuleOp module);

  Expr call(StringRef function, ArrayRef<Expr> operands) const override;
  Expr approximate(Approximation kind, ArrayRef<Expr> operands) const override;
  MachineDescription description() const override;
  llvm::Error complete(llvm::Module& module) const override;

  const Processor& processor;

 private:
  Expr callSleef(StringRef function, StringRef accuracy, ArrayRef<Expr> operands) const;
};

}  // namespace mlir::kiln
