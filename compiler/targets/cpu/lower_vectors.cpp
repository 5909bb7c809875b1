#include "compiler/interface.h"
#include "compiler/passes/passes.h"
#include "compiler/targets/host.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

namespace mlir::kiln {

#define GEN_PASS_DEF_KILNLOWERVECTORS
#include "compiler/passes/passes.h.inc"

namespace {

/// The program ends at once, and leaves the message in its `HostProgram`.
void returnOnFailure(cf::AssertOp check) {
  auto kernel = check->getParentOfType<LLVM::LLVMFuncOp>();
  Emitter emit(check.getLoc(), &kernel.front());
  Block* before = check->getBlock();
  Block* after = before->splitBlock(check);
  Block* failure = emit.createBlock(after);
  LLVM::StoreOp::create(
      emit, constantText(emit, check.getMsg()),
      byteAfter(emit(kernel.getArgument(1)), offsetof(dsl::HostProgram, failure)));
  LLVM::ReturnOp::create(emit, ValueRange());
  emit.setInsertionPointToEnd(before);
  cf::CondBranchOp::create(emit, check.getArg(), after, failure);
  check.erase();
}

struct LowerVectors : impl::KilnLowerVectorsBase<LowerVectors> {
  void runOnOperation() override {
    SmallVector<cf::AssertOp> checks;
    getOperation().walk([&](cf::AssertOp check) { checks.push_back(check); });
    llvm::for_each(llvm::reverse(checks), returnOnFailure);

    const LLVMTypeConverter types(&getContext());
    RewritePatternSet patterns(&getContext());
    populateVectorToLLVMConversionPatterns(types, patterns);
    ub::populateUBToLLVMConversionPatterns(types, patterns);
    LLVMConversionTarget target(getContext());
    target.addLegalDialect<arith::ArithDialect, math::MathDialect, cf::ControlFlowDialect>();
    if (failed(applyPartialConversion(getOperation(), target, std::move(patterns))))
      signalPassFailure();
  }
};

}  // namespace
}  // namespace mlir::kiln
