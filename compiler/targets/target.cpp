#include "compiler/targets/target.h"

namespace mlir::kiln {

std::pair<IntegerType, unsigned> wordsOf(Builder& builder, unsigned bytes) {
  return {builder.getIntegerType(8 * std::min(bytes, 4U)), llvm::divideCeil(bytes, 4)};
}

std::unique_ptr<Target> Target::of(ModuleOp module) {
  const auto attribute = module->getAttrOfType<StringAttr>(kTargetAttr);
  const StringRef name = attribute ? attribute.getValue() : "";
  auto target = name.starts_with("sm_") ? makeCudaTarget(name, module->hasAttr(kHopperAttr))
                                        : makeEmulatorTarget(name);
  if (target) return std::move(*target);
  emitError(module.getLoc(), llvm::toString(target.takeError()));
  return nullptr;
}

LLVM::LLVMFuncOp declareFunction(Emitter& emit, StringRef name, LLVM::LLVMFunctionType type) {
  if (auto known = emit.module().lookupSymbol<LLVM::LLVMFuncOp>(name)) return known;
  OpBuilder builder = OpBuilder::atBlockBegin(emit.module().getBody());
  return LLVM::LLVMFuncOp::create(builder, builder.getUnknownLoc(), name, type);
}

Expr constantBytes(Emitter& emit, StringRef bytes, Type pointer) {
  const StringAttr contents = emit.getStringAttr(bytes);
  const auto globals = emit.module().getOps<LLVM::GlobalOp>();
  for (LLVM::GlobalOp global : globals) {
    if (global.getValueOrNull() == contents) return emit.make<LLVM::AddressOfOp>(global);
  }
  const std::string name =
      "kiln_bytes" + std::to_string(std::distance(globals.begin(), globals.end()));
  OpBuilder builder = OpBuilder::atBlockBegin(emit.module().getBody());
  return emit.make<LLVM::AddressOfOp>(LLVM::GlobalOp::create(
      builder, builder.getUnknownLoc(), LLVM::LLVMArrayType::get(emit.getI8Type(), bytes.size()),
      /*isConstant=*/true, LLVM::Linkage::Internal, name, contents, /*alignment=*/8,
      cast<LLVM::LLVMPointerType>(pointer).getAddressSpace()));
}

Expr callLibrary(const Twine& name, ArrayRef<Expr> operands) {
  Emitter& emit = operands[0].emitter();
  const Type type = operands[0].getType();
  const auto signature =
      LLVM::LLVMFunctionType::get(type, SmallVector<Type>(operands.size(), type));
  return emit.make<LLVM::CallOp>(
      declareFunction(emit, (name + (type.isF32() ? "f" : "")).str(), signature),
      SmallVector<Value>(operands));
}

Expr callIntrinsic(Emitter& emit, const Twine& name, Type result, ValueRange operands) {
  return emit.make<LLVM::CallIntrinsicOp>(result, emit.getStringAttr("llvm." + name), operands);
}

}  // namespace mlir::kiln
