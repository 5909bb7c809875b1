#include "compiler/targets/host.h"

#include "compiler/targets/target.h"
#include "llvm/IR/Module.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::kiln {

llvm::Expected<const Processor&> Processor::named(StringRef name) {
  static constexpr Processor kAll[] = {{"x86-64", 16, 16, false, "sse2"},
                                       {"x86-64-v3", 32, 16, true, "avx2"},
                                       {"x86-64-v4", 64, 32, true, "avx512f"},
                                       {"aarch64", 16, 32, true, "advsimd"}};
  const Processor* found = std::ranges::find(kAll, name, &Processor::name);
  if (found != std::end(kAll)) return *found;
  return llvm::createStringError("'" + name +
                                 "' is not a target; name a GPU as in sm_90, or this machine as "
                                 "Device::cpu().target()");
}

MachineDescription Processor::description() const {
  if (isX86()) return {"x86_64-unknown-linux-gnu", name.str(), "", /*loadsAssembly=*/false};
  return {"aarch64-unknown-linux-gnu", "generic", "+neon", /*loadsAssembly=*/false};
}

LLVM::LLVMFuncOp declareHostKernel(ImplicitLocOpBuilder& builder, StringRef name) {
  const Type pointer = LLVM::LLVMPointerType::get(builder.getContext());
  const Type none = LLVM::LLVMVoidType::get(builder.getContext());
  auto kernel = LLVM::LLVMFuncOp::create(
      builder, name, LLVM::LLVMFunctionType::get(none, {pointer, pointer, builder.getI32Type()}));
  kernel.setNoUnwind(true);
  return kernel;
}

Expr byteAfter(Expr pointer, size_t bytes) {
  if (bytes == 0) return pointer;
  Emitter& emit = pointer.emitter();
  return emit.make<LLVM::GEPOp>(pointer.getType(), emit.getI8Type(), pointer,
                                ValueRange{emit.constant(emit.getI64Type(), bytes)});
}

Expr constantText(Emitter& emit, StringRef text) {
  return constantBytes(emit, text.str() + '\0', LLVM::LLVMPointerType::get(emit.getContext()));
}

void callPrintf(Emitter& emit, StringRef format, ArrayRef<Expr> values) {
  SmallVector<Value> arguments{constantText(emit, format)};
  arguments.append(values.begin(), values.end());
  const auto type =
      LLVM::LLVMFunctionType::get(emit.getI32Type(), arguments[0].getType(), /*isVarArg=*/true);
  LLVM::CallOp::create(emit, declareFunction(emit, "printf", type), arguments);
}

Expr callHostLibrary(StringRef function, ArrayRef<Expr> operands) {
  const Expr x = operands[0];
  Emitter& emit = x.emitter();
  if (x.getType().isF32()) {
    const auto wide = llvm::map_to_vector(
        operands, [&](Expr each) { return emit.make<arith::ExtFOp>(emit.getF64Type(), each); });
    return emit.make<arith::TruncFOp>(x.getType(), callHostLibrary(function, wide));
  }
  if (function == "rsqrt") return 1 / emit.make<math::SqrtOp>(x);
  return callLibrary(function, operands);
}

llvm::Error keepLibraryCalls(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (function.isDeclaration() && !function.isIntrinsic())
      function.addFnAttr(llvm::Attribute::NoBuiltin);
  }
  return llvm::Error::success();
}

}  // namespace mlir::kiln
