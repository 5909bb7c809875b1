#include "compiler/targets/cuda/inline_ptx.h"

#include "llvm/ADT/StringExtras.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::kiln {
namespace {

StringRef registerClassOf(Type type) {
  if (type.isInteger(1)) return "b";
  if (type.isInteger(16)) return "h";
  if (type.isInteger(32)) return "r";
  return type.isF32() ? "f" : "l";
}

}  // namespace

std::string InlinePtx::add(const Twine& constraint) {
  constraints_.push_back(constraint.str());
  return "$" + std::to_string(constraints_.size() - 1);
}

std::string InlinePtx::result(Type type) {
  results_.push_back(type);
  return add("=" + registerClassOf(type));
}

std::string InlinePtx::operand(Value value) {
  operands_.push_back(value);
  return add(registerClassOf(value.getType()));
}

std::string InlinePtx::operands(ArrayRef<Expr> values) {
  std::string list;
  for (const Expr value : values) list += (list.empty() ? "{" : ", ") + operand(value);
  return list + "}";
}

void InlinePtx::initialise(unsigned index, Value value) {
  operands_.push_back(value);
  add(Twine(index));
}

std::string InlinePtx::guard(Value predicate) {
  return predicate ? "@" + operand(predicate) + " " : "";
}

SmallVector<Value> InlinePtx::emit(const Twine& text, bool ordered) {
  if (ordered) add("~{memory}");
  Type type = results_.empty() ? Type() : results_[0];
  if (results_.size() > 1) type = LLVM::LLVMStructType::getLiteral(emit_.getContext(), results_);
  auto call = LLVM::InlineAsmOp::create(
      emit_, type, operands_, text.str(), llvm::join(constraints_, ","), ordered,
      /*is_align_stack=*/false, LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
  if (results_.size() <= 1) return call->getResults();
  SmallVector<Value> values;
  for (int64_t i = 0; i < std::ssize(results_); ++i) {
    values.push_back(LLVM::ExtractValueOp::create(emit_, call.getRes(), i));
  }
  return values;
}

std::string tensorCoreName(Type element) {
  return element.isF16() ? "f16" : element.isBF16() ? "bf16" : element.isF32() ? "tf32" : "s8";
}

}  // namespace mlir::kiln
