// The host as a target. A kernel becomes a `HostKernel`, which the runtime calls once a thread.
#include "compiler/interface.h"
#include "compiler/targets/target.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::kiln {
namespace {

using dsl::HostProgram;

static_assert(HostProgram::shared_bytes == kMaxSharedBytes);

class CpuThread : public Thread {
 public:
  explicit CpuThread(Emitter& emit)
      : emit_(emit),
        arguments_(emit.getBlock()->getArgument(0)),
        program_(emit.getBlock()->getArgument(1)),
        threadId_(emit.getBlock()->getArgument(2)),
        scratch_(LLVM::AllocaOp::create(emit, program_.getType(), emit.getI8Type(),
                                        emit.constant(emit.getI32Type(), kVectorBytes),
                                        kVectorBytes)),
        misaligned_(LLVM::AllocaOp::create(emit, program_.getType(), emit.getI32Type(),
                                           emit.constant(emit.getI32Type(), 1))) {
    LLVM::StoreOp::create(emit_, emit.constant(emit.getI32Type(), 0), misaligned_);
  }

  Expr argument(unsigned index, Type type) override {
    return read(type, arguments_, 8 * size_t{index});
  }
  Expr threadId() override { return emit_(threadId_); }

  Expr programId(unsigned axis) override {
    return read(emit_.getI32Type(), program_, offsetof(HostProgram, id) + 4 * size_t{axis});
  }

  Expr numPrograms(unsigned axis) override {
    return read(emit_.getI32Type(), program_, offsetof(HostProgram, count) + 4 * size_t{axis});
  }

  void barrier() override {
    emit_.module()->setAttr(kSynchronisesAttr, emit_.getUnitAttr());
    const Value function = read(program_.getType(), program_, offsetof(HostProgram, barrier));
    const Type none = LLVM::LLVMVoidType::get(emit_.getContext());
    LLVM::CallOp::create(emit_, LLVM::LLVMFunctionType::get(none, program_.getType()),
                         ValueRange{function, program_});
  }

  Expr shuffleXor(Expr word, unsigned laneMask) override {
    return shuffle(word, threadId() ^ laneMask);
  }

  Expr shuffle(Expr word, Expr lane) override {
    const auto slot = [&](Expr thread) {
      return emit_.make<LLVM::GEPOp>(program_.getType(), word.getType(), memory(),
                                     ValueRange{thread});
    };
    LLVM::StoreOp::create(emit_, word, slot(threadId()));
    barrier();
    const Expr received =
        read(word.getType(), slot((threadId() & -int{kWarpSize}) | (lane & (kWarpSize - 1))), 0);
    barrier();
    return received;
  }

  Expr sharedMemory(unsigned) override {
    return emit_(advance(memory(), HostProgram::shuffle_bytes));
  }

  Words load(Value address, unsigned bytes, Value predicate, const Words& fallback,
             dsl::Cache) override {
    const auto [type, count] = wordsOf(emit_, bytes);
    const Value source = redirect(address, bytes, predicate);
    Words words;
    for (unsigned i = 0; i < count; ++i) {
      const Expr word = read(type, source, 4 * size_t{i});
      words.push_back(predicate ? select(emit_(predicate), word, emit_(fallback[i])) : word);
    }
    return words;
  }

  void store(Value address, unsigned bytes, Value predicate, const Words& words,
             dsl::Cache) override {
    const Value destination = redirect(address, bytes, predicate);
    for (const auto [i, word] : llvm::enumerate(words)) {
      LLVM::StoreOp::create(emit_, word, advance(destination, 4 * i), /*alignment=*/1);
    }
  }

  std::optional<Expr> atomic(const Atomic& atomic, Expr predicate) override {
    if (atomic.form.kind != dsl::AtomicForm::Kind::cas) return std::nullopt;
    const Value address = redirect(atomic.address, atomic.value.width() / 8, predicate);
    const Expr both = emit_.make<LLVM::AtomicCmpXchgOp>(address, atomic.expected, atomic.value,
                                                        LLVM::AtomicOrdering::seq_cst,
                                                        LLVM::AtomicOrdering::seq_cst);
    return select(predicate, emit_.make<LLVM::ExtractValueOp>(both, 0), 0);
  }

  void print(StringRef format, ArrayRef<Expr> values) override {
    SmallVector<Value> arguments{text(format)};
    arguments.append(values.begin(), values.end());
    const auto type =
        LLVM::LLVMFunctionType::get(emit_.getI32Type(), program_.getType(), /*isVarArg=*/true);
    LLVM::CallOp::create(emit_, declareFunction(emit_, "printf", type), arguments);
  }

  void failIf(Expr fails, StringRef message) override {
    emit_.when(fails, [&] {
      LLVM::StoreOp::create(emit_, text(message),
                            advance(program_, offsetof(HostProgram, failure)));
    });
    barrier();
  }

  void finish() override {
    const Expr bits = read(emit_.getI32Type(), misaligned_, 0);
    emit_.when(bits > 0, [&] {
      LLVM::StoreOp::create(emit_, bits, advance(program_, offsetof(HostProgram, misaligned)));
    });
  }

 private:
  Value text(StringRef characters) {
    return constantBytes(emit_, characters.str() + '\0', program_.getType());
  }
  Value memory() { return read(program_.getType(), program_, offsetof(HostProgram, memory)); }

  Value advance(Value pointer, size_t bytes) {
    if (bytes == 0) return pointer;
    return LLVM::GEPOp::create(emit_, pointer.getType(), emit_.getI8Type(), pointer,
                               ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(bytes)});
  }

  Expr read(Type type, Value pointer, size_t offset) {
    return emit_.make<LLVM::LoadOp>(type, advance(pointer, offset), /*alignment=*/1);
  }

  /// Sends a masked-off access to scratch memory, which takes no branch, and notes an access that a
  /// GPU would fault on.
  Value redirect(Value address, unsigned bytes, Value predicate) {
    if (predicate) address = select(emit_(predicate), emit_(address), emit_(scratch_));
    const Expr lowBits = emit_.make<LLVM::PtrToIntOp>(emit_.getI32Type(), address) & (bytes - 1);
    LLVM::StoreOp::create(emit_, read(emit_.getI32Type(), misaligned_, 0) | lowBits, misaligned_);
    return address;
  }

  Emitter& emit_;
  Value arguments_;
  Value program_;
  Value threadId_;
  Value scratch_;
  Value misaligned_;
};

class CpuTarget : public Target {
 public:
  explicit CpuTarget(StringRef processor) : processor_(processor) {}

  Type pointerType(MLIRContext* context) const override {
    return LLVM::LLVMPointerType::get(context);
  }

  LLVM::LLVMFuncOp declareKernel(ImplicitLocOpBuilder& builder, StringRef name, ArrayRef<Type>,
                                 unsigned) const override {
    const Type pointer = pointerType(builder.getContext());
    const Type none = LLVM::LLVMVoidType::get(builder.getContext());
    auto kernel = LLVM::LLVMFuncOp::create(
        builder, name, LLVM::LLVMFunctionType::get(none, {pointer, pointer, builder.getI32Type()}));
    kernel.setNoUnwind(true);
    return kernel;
  }

  std::unique_ptr<Thread> enterKernel(Emitter& emit) const override {
    return std::make_unique<CpuThread>(emit);
  }

  /// libm's f64 functions, rounded, are as good as f32 gets, and the same in every version of it.
  Expr call(StringRef function, ArrayRef<Expr> operands) const override {
    Emitter& emit = operands[0].emitter();
    if (operands[0].getType().isF32()) {
      const auto wide = llvm::map_to_vector(
          operands, [&](Expr x) { return emit.make<arith::ExtFOp>(emit.getF64Type(), x); });
      return emit.make<arith::TruncFOp>(emit.getF32Type(), call(function, wide));
    }
    if (function == "rsqrt") return reciprocal(emit.make<math::SqrtOp>(operands[0]));
    return callLibrary(function, operands);
  }

  /// Flushes subnormals where a GPU does, so that a short form that needs them fails here too.
  Expr approximate(Approximation kind, ArrayRef<Expr> operands) const override {
    const Expr x = operands[0];
    switch (kind) {
      case Approximation::Exp2: return callLibrary("exp2", x);
      case Approximation::Exp2Normal: return flush(callLibrary("exp2", x));
      case Approximation::Log2: return callLibrary("log2", x);
      case Approximation::Log2Normal: return callLibrary("log2", flush(x));
      case Approximation::ReciprocalNormal: return flush(reciprocal(flush(x)));
      case Approximation::Divide: return x.emitter().make<arith::DivFOp>(x, operands[1]);
      case Approximation::Sqrt: return x.emitter().make<math::SqrtOp>(x);
      case Approximation::Rsqrt: return reciprocal(x.emitter().make<math::SqrtOp>(x));
    }
    llvm_unreachable("every approximation is emulated");
  }

  MachineDescription machine() const override {
    return {llvm::sys::getProcessTriple(), processor_, "", /*loadsAssembly=*/false};
  }

 private:
  static Expr reciprocal(Expr x) { return x.emitter().make<arith::DivFOp>(x.constant(1), x); }
  static Expr flush(Expr x) { return select(abs(x) < 0x1p-126, x * 0, x); }

  std::string processor_;
};

}  // namespace

llvm::Expected<std::unique_ptr<Target>> makeCpuTarget(StringRef processor) {
  constexpr StringRef kX86[] = {"x86-64", "x86-64-v3"};
  constexpr StringRef kOther[] = {"generic"};
  const ArrayRef<StringRef> known =
      llvm::Triple(llvm::sys::getProcessTriple()).isX86() ? ArrayRef(kX86) : ArrayRef(kOther);
  if (llvm::is_contained(known, processor)) return std::make_unique<CpuTarget>(processor);
  return llvm::createStringError(
      "'" + processor + "' is not a target; name a GPU as in sm_90, or this machine as cpu");
}

}  // namespace mlir::kiln
