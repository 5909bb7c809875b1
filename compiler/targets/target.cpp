#include "compiler/targets/target.h"

namespace mlir::kiln {

std::pair<IntegerType, unsigned> wordsOf(Builder& builder, unsigned bytes) {
  return {builder.getIntegerType(8 * std::min(bytes, 4U)), llvm::divideCeil(bytes, 4)};
}

llvm::Expected<std::unique_ptr<Target>> Target::named(StringRef name) {
  return name.starts_with("sm_") ? makeCudaTarget(name) : makeCpuTarget(name);
}

std::unique_ptr<Target> Target::of(ModuleOp module) {
  const auto name = module->getAttrOfType<StringAttr>(kTargetAttr);
  auto target = named(name ? name.getValue() : "");
  if (target) return std::move(*target);
  emitError(module.getLoc(), llvm::toString(target.takeError()));
  return nullptr;
}

Expr callLibrary(const Twine& name, ArrayRef<Expr> operands) {
  Emitter& emit = operands[0].emitter();
  const Type type = operands[0].getType();
  const std::string symbol = (name + (type.isF32() ? "f" : "")).str();
  ModuleOp module = emit.module();
  auto function = module.lookupSymbol<LLVM::LLVMFuncOp>(symbol);
  if (!function) {
    OpBuilder builder = OpBuilder::atBlockBegin(module.getBody());
    const SmallVector<Type> parameters(operands.size(), type);
    function = LLVM::LLVMFuncOp::create(builder, builder.getUnknownLoc(), symbol,
                                        LLVM::LLVMFunctionType::get(type, parameters));
  }
  return emit.make<LLVM::CallOp>(function, SmallVector<Value>(operands));
}

Expr callIntrinsic(Emitter& emit, const Twine& name, Type result, ValueRange operands) {
  return emit.make<LLVM::CallIntrinsicOp>(result, emit.getStringAttr("llvm." + name), operands);
}

}  // namespace mlir::kiln
