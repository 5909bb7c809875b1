#include "compiler/interface.h"
#include "compiler/targets/cuda/cuda_thread.h"
#include "compiler/targets/cuda/inline_ptx.h"
#include "compiler/targets/cuda/libdevice.h"
#include "compiler/targets/target.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Regex.h"

namespace mlir::kiln {
namespace {

constexpr unsigned kRegistersPerProgram = 65536;

struct Architecture {
  unsigned capability;  ///< 90 for sm_90.
  unsigned ptx;         ///< The first PTX version that has it.
  unsigned sharedKiB;   ///< For one program.
};

constexpr Architecture kArchitectures[] = {
    {75, 63, 64},  {80, 70, 163},  {86, 71, 99},   {87, 74, 163},  {88, 90, 99},  {89, 78, 99},
    {90, 78, 227}, {100, 86, 227}, {103, 88, 227}, {110, 90, 227}, {120, 87, 99}, {121, 88, 99}};

/// Every driver that Kiln supports takes this version, so a user's PTX may have all that is in it.
constexpr unsigned kLeastPtx = 83;
constexpr unsigned kTensorMapBytes = 128;

Expr instruction(const Twine& name, Type type, ArrayRef<Expr> operands) {
  Emitter& emit = operands[0].emitter();
  InlinePtx ptx(emit);
  std::string text = (name + " " + ptx.result(type)).str();
  for (const Expr operand : operands) text += ", " + ptx.operand(operand);
  return emit(ptx.emitPure(text + ";")[0]);
}

Pair halvesOf(Expr packed) {
  const unsigned half = packed.width() / 2;
  return {packed.resize(half), (packed >> half).resize(half)};
}

class CudaTarget : public Target {
 public:
  CudaTarget(Architecture architecture, bool isHopper, bool forOneChip)
      : architecture_(architecture), isHopper_(isHopper), forOneChip_(forOneChip) {}

  Abilities abilities() const override {
    return {architecture_.sharedKiB << 10, architecture_.capability >= 80, isHopper_, 1024};
  }

  Type pointerType(MLIRContext* context) const override {
    return LLVM::LLVMPointerType::get(context, kGlobalAddressSpace);
  }

  LLVM::LLVMFuncOp declareKernel(ImplicitLocOpBuilder& builder, StringRef name,
                                 ArrayRef<Type> arguments, unsigned numThreads) const override {
    const Type none = LLVM::LLVMVoidType::get(builder.getContext());
    auto kernel =
        LLVM::LLVMFuncOp::create(builder, name, LLVM::LLVMFunctionType::get(none, arguments));
    kernel.setCConv(LLVM::CConv::PTX_Kernel);
    for (const auto [index, type] : llvm::enumerate(arguments)) {
      if (!isa<LLVM::LLVMPointerType>(type) || type == pointerType(type.getContext())) continue;
      kernel.setArgAttr(
          index, LLVM::LLVMDialect::getByValAttrName(),
          TypeAttr::get(LLVM::LLVMArrayType::get(builder.getI8Type(), kTensorMapBytes)));
      kernel.setArgAttr(index, LLVM::LLVMDialect::getAlignAttrName(),
                        builder.getI64IntegerAttr(64));
    }
    SmallVector<Attribute> bounds{
        builder.getStrArrayAttr({"nvvm.reqntid", std::to_string(numThreads)})};
    if (const auto limit = kernel->getParentOp()->getAttrOfType<IntegerAttr>(kMaxRegistersAttr)) {
      const int64_t count = std::min<int64_t>(
          limit.getInt(),
          kRegistersPerProgram / llvm::alignTo(numThreads, kWarpsPerGroup * kWarpSize));
      bounds.push_back(builder.getStrArrayAttr({"nvvm.maxnreg", std::to_string(count)}));
    }
    kernel.setPassthroughAttr(builder.getArrayAttr(bounds));
    return kernel;
  }

  std::unique_ptr<Thread> enterKernel(Emitter& emit) const override {
    return makeCudaThread(emit, architecture_.capability, abilities().sharedBytes);
  }

  std::optional<Pair> narrow(const Pair& x, FloatType to) const override {
    Emitter& emit = x[0].emitter();
    if (to.getWidth() == 8) {
      if (!hasFp8()) return std::nullopt;
      return halvesOf(instruction("cvt.rn.satfinite." + packedName(to) + ".f32", emit.getI16Type(),
                                  {x[1], x[0]}));
    }
    if (architecture_.capability >= 80) {
      return halvesOf(
          instruction("cvt.rn." + packedName(to) + ".f32", emit.getI32Type(), {x[1], x[0]}));
    }
    if (!to.isF16()) return std::nullopt;
    const auto one = [&](Expr value) {
      return instruction("cvt.rn.f16.f32", emit.getI16Type(), value);
    };
    return Pair{one(x[0]), one(x[1])};
  }

  std::optional<Pair> widen(const Pair& bits, FloatType from) const override {
    Emitter& emit = bits[0].emitter();
    if (from.isF16()) {
      const auto one = [&](Expr value) {
        return instruction("cvt.f32.f16", emit.getF32Type(), value);
      };
      return Pair{one(bits[0]), one(bits[1])};
    }
    if (from.isBF16() || !hasFp8()) return std::nullopt;
    const Expr packed = bits[0].resize(16) | bits[1].resize(16) << 8;
    return widen(
        halvesOf(instruction("cvt.rn.f16x2." + packedName(from), emit.getI32Type(), packed)),
        emit.getF16Type());
  }

  /// `cvt` saturates, and gives 0 for NaN unless one of its types has 64 bits.
  std::optional<Expr> toInteger(Expr x, unsigned bits, bool isUnsigned,
                                bool rounds) const override {
    if (x.width() == 64 || bits == 64) return std::nullopt;
    return instruction(Twine(rounds ? "cvt.rni." : "cvt.rzi.") + (isUnsigned ? "u" : "s") +
                           Twine(bits) + ".f32",
                       x.emitter().getI32Type(), x)
        .resize(bits);
  }

  std::optional<Expr> inlinePtx(Emitter& emit, StringRef text, Type type,
                                ArrayRef<Expr> inputs) const override {
    InlinePtx ptx(emit);
    ptx.result(type.isF64() ? emit.getI64Type() : type);
    for (const Expr input : inputs) ptx.operand(input.getType().isF64() ? input.bits() : input);
    // The braces give each element's copy its own names.
    const std::string block =
        ("{ " + Twine(dsl::user_ptx_begin) + "\n" + text + "\n} " + dsl::user_ptx_end).str();
    // What may read memory has to stay behind PDL's wait.
    const bool reads = llvm::any_of(
        inputs, [](Expr input) { return isa<LLVM::LLVMPointerType>(input.getType()); });
    return emit((reads ? ptx.emitOrdered(block) : ptx.emitPure(block))[0]).bitcast(type);
  }

  Expr call(StringRef function, ArrayRef<Expr> operands) const override {
    return callLibrary("__nv_" + function, operands);
  }

  Expr approximate(Approximation kind, ArrayRef<Expr> operands) const override {
    return instruction(nameOf(kind), operands[0].getType(), operands);
  }

  MachineDescription description() const override {
    return {"nvptx64-nvidia-cuda",
            "sm_" + std::to_string(architecture_.capability) + (forOneChip_ ? "a" : ""),
            "+ptx" + std::to_string(std::max(architecture_.ptx, kLeastPtx)),
            /*loadsAssembly=*/true};
  }

  llvm::Error complete(llvm::Module& module) const override {
    for (llvm::Function& function : module) {
      // Without this the tensor map would be copied to the thread's own memory.
      for (llvm::Argument& argument : function.args()) {
        if (argument.hasByValAttr())
          argument.addAttr(llvm::Attribute::get(module.getContext(), "nvvm.grid_constant"));
      }
      // What a warp runs together must not be copied into the sides of a branch.
      for (llvm::Instruction& instruction : llvm::instructions(function)) {
        auto* call = dyn_cast<llvm::CallInst>(&instruction);
        if (call == nullptr || !call->isInlineAsm()) continue;
        const StringRef text = cast<llvm::InlineAsm>(call->getCalledOperand())->getAsmString();
        if (text.contains(".sync")) call->setConvergent();
      }
    }
    return linkLibdevice(module);
  }

  /// ptxas 13.0 widens a 16-bit negation to 32 bits and forgets that it wraps, so -(-32768), and
  /// the -(-128) of an i8, come out positive. LLVM makes such negations out of many operations, so
  /// they are replaced in its output. A user's PTX stays as it was written.
  std::string finishCode(std::string ptx) const override {
    const std::pair<llvm::Regex, StringRef> rewrites[] = {
        {llvm::Regex(R"(neg\.s16[[:space:]]+(.+), (.+);)"), R"(mul.lo.s16 \1, \2, -1;)"},
        {llvm::Regex(R"(sub\.s16[[:space:]]+(.+), (.+), (.+);)"), R"(mad.lo.s16 \1, \3, -1, \2;)"},
        {llvm::Regex(R"(abs\.s16[[:space:]]+(.+), (.+);)"),
         R"({ .reg .b32 w; cvt.s32.s16 w, \2; abs.s32 w, w; cvt.u16.u32 \1, w; })"}};
    std::string result;
    bool isUsers = false;
    for (const StringRef line : llvm::split(StringRef(ptx).rtrim(), '\n')) {
      isUsers =
          line.ends_with(dsl::user_ptx_begin) || (isUsers && !line.ends_with(dsl::user_ptx_end));
      std::string text = line.str();
      if (!isUsers && line.contains(".s16")) {
        for (const auto& [pattern, replacement] : rewrites) text = pattern.sub(replacement, text);
      }
      result += text + '\n';
    }
    return result;
  }

 private:
  bool hasFp8() const { return architecture_.capability >= 89; }

  static StringRef packedName(FloatType type) {
    if (type.getWidth() == 16) return type.isF16() ? "f16x2" : "bf16x2";
    return isa<Float8E5M2Type>(type) ? "e5m2x2" : "e4m3x2";
  }

  static StringRef nameOf(Approximation kind) {
    switch (kind) {
      case Approximation::Exp2: return "ex2.approx.f32";
      case Approximation::Exp2Normal: return "ex2.approx.ftz.f32";
      case Approximation::Log2: return "lg2.approx.f32";
      case Approximation::Log2Normal: return "lg2.approx.ftz.f32";
      case Approximation::ReciprocalNormal: return "rcp.approx.ftz.f32";
      case Approximation::Divide: return "div.full.f32";
      case Approximation::Sqrt: return "sqrt.approx.f32";
      case Approximation::Rsqrt: return "rsqrt.approx.f32";
    }
    llvm_unreachable("every approximation has an instruction");
  }

  Architecture architecture_;
  bool isHopper_;
  bool forOneChip_;
};

}  // namespace

llvm::Expected<std::unique_ptr<Target>> makeCudaTarget(StringRef architecture, bool forOneChip) {
  unsigned capability = 0;
  if (!architecture.drop_front(3).getAsInteger(10, capability)) {
    // PTX runs on every later GPU, so one that is not in the table takes the nearest below it.
    for (const Architecture& known : llvm::reverse(kArchitectures)) {
      if (known.capability <= capability)
        return std::make_unique<CudaTarget>(known, capability == 90, forOneChip);
    }
  }
  return llvm::createStringError("'" + architecture +
                                 "' is not a supported GPU; Kiln needs sm_75 or later");
}

}  // namespace mlir::kiln
