#include "compiler/targets/dependent_launch.h"
#include "compiler/targets/inline_ptx.h"
#include "compiler/targets/libdevice.h"
#include "compiler/targets/target.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

namespace mlir::kiln {
namespace {

constexpr unsigned kGlobalAddressSpace = 1;
constexpr unsigned kSharedAddressSpace = 3;
constexpr unsigned kRegistersPerProgram = 65536;

struct Architecture {
  unsigned capability;  ///< 90 for sm_90.
  unsigned ptx;         ///< The lowest PTX version that has all that Kiln emits for it.
};

constexpr Architecture kArchitectures[] = {{75, 63},  {80, 70},  {86, 71},  {87, 74},
                                           {89, 81},  {90, 78},  {100, 86}, {103, 88},
                                           {110, 90}, {120, 87}, {121, 88}};

class CudaThread : public Thread {
 public:
  CudaThread(Emitter& emit, unsigned capability)
      : emit_(emit), entry_(emit.getBlock()), capability_(capability) {}

  Expr argument(unsigned index, Type) override { return emit_(entry_->getArgument(index)); }
  Expr threadId() override { return specialRegister("tid", 0); }
  Expr programId(unsigned axis) override { return specialRegister("ctaid", axis); }
  Expr numPrograms(unsigned axis) override { return specialRegister("nctaid", axis); }

  void barrier() override {
    LLVM::CallIntrinsicOp::create(emit_,
                                  emit_.getStringAttr("llvm.nvvm.barrier.cta.sync.aligned.all"),
                                  emit_.constant(emit_.getI32Type(), 0));
  }

  Expr shuffleXor(Expr word, unsigned laneMask) override {
    return callIntrinsic(
        emit_, "nvvm.shfl.sync.bfly.i32", word.getType(),
        {word.constant(-1), word, word.constant(laneMask), word.constant(kWarpSize - 1)});
  }

  Expr sharedMemory(unsigned bytes) override {
    sharedBytes_ = std::max(sharedBytes_, bytes);
    const Type type = LLVM::LLVMArrayType::get(emit_.getI8Type(), sharedBytes_);
    if (!shared_) {
      OpBuilder builder = OpBuilder::atBlockBegin(emit_.module().getBody());
      const std::string name =
          (cast<LLVM::LLVMFuncOp>(entry_->getParentOp()).getName() + "_shared").str();
      shared_ = LLVM::GlobalOp::create(builder, emit_.getLoc(), type, /*isConstant=*/false,
                                       LLVM::Linkage::Internal, name, Attribute(), kVectorBytes,
                                       kSharedAddressSpace);
    }
    shared_.setGlobalType(type);
    return emit_.make<LLVM::AddressOfOp>(shared_);
  }

  Words load(Value address, unsigned bytes, Value predicate, const Words& fallback) override {
    if (bytes >= 8 && emit_.getBlock() == entry_) wideLoads_.push_back({address, predicate, bytes});
    const auto [type, count] = wordsOf(emit_, bytes);
    InlinePtx ptx(emit_);
    SmallVector<std::string> registers;
    for (unsigned i = 0; i < count; ++i) {
      registers.push_back(ptx.result(bytes == 1 ? emit_.getI16Type() : type));
    }
    for (unsigned i = 0; predicate && i < count; ++i) ptx.initialise(i, inRegister(fallback[i]));
    const std::string guard = ptx.guard(predicate);
    Words words = ptx.emitOrdered(guard + "ld.global" + suffix(bytes) + " " + list(registers) +
                                  ", [" + ptx.operand(address) + "];");
    words[0] = emit_(words[0]).resize(type.getWidth());
    return words;
  }

  void store(Value address, unsigned bytes, Value predicate, const Words& words) override {
    InlinePtx ptx(emit_);
    SmallVector<std::string> registers;
    for (const Value word : words) registers.push_back(ptx.operand(inRegister(word)));
    const std::string guard = ptx.guard(predicate);
    ptx.emitOrdered(guard + "st.global" + suffix(bytes) + " [" + ptx.operand(address) + "], " +
                    list(registers) + ";");
  }

  void finish() override {
    if (capability_ >= 90) insertDependentLaunch(emit_, *entry_, wideLoads_);
  }

 private:
  Expr specialRegister(StringRef name, unsigned axis) {
    return callIntrinsic(emit_, "nvvm.read.ptx.sreg." + name + "." + Twine("xyz"[axis]),
                         emit_.getI32Type());
  }

  /// PTX has no 8-bit registers.
  Value inRegister(Value word) {
    return word.getType().isInteger(8) ? emit_(word).resize(16) : word;
  }

  static std::string suffix(unsigned bytes) {
    return bytes <= 4 ? ".b" + std::to_string(8 * bytes)
                      : ".v" + std::to_string(bytes / 4) + ".b32";
  }

  static std::string list(ArrayRef<std::string> registers) {
    return registers.size() == 1 ? registers[0] : "{" + llvm::join(registers, ", ") + "}";
  }

  Emitter& emit_;
  Block* entry_;
  unsigned capability_;
  SmallVector<WideLoad> wideLoads_;
  LLVM::GlobalOp shared_;
  unsigned sharedBytes_ = 0;
};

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
  explicit CudaTarget(Architecture architecture) : architecture_(architecture) {}

  Type pointerType(MLIRContext* context) const override {
    return LLVM::LLVMPointerType::get(context, kGlobalAddressSpace);
  }

  LLVM::LLVMFuncOp declareKernel(ImplicitLocOpBuilder& builder, StringRef name,
                                 ArrayRef<Type> arguments, unsigned numThreads) const override {
    const Type none = LLVM::LLVMVoidType::get(builder.getContext());
    auto kernel =
        LLVM::LLVMFuncOp::create(builder, name, LLVM::LLVMFunctionType::get(none, arguments));
    kernel.setCConv(LLVM::CConv::PTX_Kernel);
    SmallVector<Attribute> bounds{
        builder.getStrArrayAttr({"nvvm.reqntid", std::to_string(numThreads)})};
    if (const auto limit = kernel->getParentOp()->getAttrOfType<IntegerAttr>(kMaxRegistersAttr)) {
      const int64_t count = std::min<int64_t>(limit.getInt(), kRegistersPerProgram / numThreads);
      bounds.push_back(builder.getStrArrayAttr({"nvvm.maxnreg", std::to_string(count)}));
    }
    kernel.setPassthroughAttr(builder.getArrayAttr(bounds));
    return kernel;
  }

  std::unique_ptr<Thread> enterKernel(Emitter& emit) const override {
    return std::make_unique<CudaThread>(emit, architecture_.capability);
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

  Expr call(StringRef function, ArrayRef<Expr> operands) const override {
    return callLibrary("__nv_" + function, operands);
  }

  Expr approximate(Approximation kind, ArrayRef<Expr> operands) const override {
    return instruction(nameOf(kind), operands[0].getType(), operands);
  }

  MachineDescription machine() const override {
    return {"nvptx64-nvidia-cuda", "sm_" + std::to_string(architecture_.capability),
            "+ptx" + std::to_string(architecture_.ptx), /*loadsAssembly=*/true};
  }

  llvm::Error linkMaths(llvm::Module& module) const override { return linkLibdevice(module); }

  /// ptxas 13.0 widens a 16-bit negation to 32 bits and forgets that it wraps, so -(-32768), and
  /// the -(-128) of an i8, come out positive. LLVM makes such negations out of many operations, so
  /// they are replaced in its output.
  std::string finishCode(std::string ptx) const override {
    const std::pair<llvm::Regex, StringRef> rewrites[] = {
        {llvm::Regex(R"(neg\.s16[[:space:]]+(.+), (.+);)"), R"(mul.lo.s16 \1, \2, -1;)"},
        {llvm::Regex(R"(sub\.s16[[:space:]]+(.+), (.+), (.+);)"), R"(mad.lo.s16 \1, \3, -1, \2;)"},
        {llvm::Regex(R"(abs\.s16[[:space:]]+(.+), (.+);)"),
         R"({ .reg .b32 w; cvt.s32.s16 w, \2; abs.s32 w, w; cvt.u16.u32 \1, w; })"}};
    std::string result;
    for (const StringRef line : llvm::split(StringRef(ptx).rtrim(), '\n')) {
      std::string text = line.str();
      if (line.contains(".s16")) {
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
};

}  // namespace

llvm::Expected<std::unique_ptr<Target>> makeCudaTarget(StringRef architecture) {
  unsigned capability = 0;
  if (!architecture.drop_front(3).getAsInteger(10, capability)) {
    // PTX runs on every later GPU, so one that is not in the table takes the nearest below it.
    for (const Architecture& known : llvm::reverse(kArchitectures)) {
      if (known.capability <= capability) return std::make_unique<CudaTarget>(known);
    }
  }
  return llvm::createStringError("'" + architecture +
                                 "' is not a supported GPU; Kiln needs sm_75 or later");
}

}  // namespace mlir::kiln
