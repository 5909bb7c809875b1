// A GPU's threads on the host. A kernel becomes a `HostKernel`, which the runtime calls once a
// thread.
#include "compiler/interface.h"
#include "compiler/targets/host.h"
#include "compiler/targets/target.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::kiln {
namespace {

using dsl::HostInstruction;
using dsl::HostProgram;

class EmulatedThread : public Thread {
 public:
  explicit EmulatedThread(Emitter& emit)
      : emit_(emit),
        arguments_(emit.getBlock()->getArgument(0)),
        program_(emit.getBlock()->getArgument(1)),
        threadId_(emit.getBlock()->getArgument(2)),
        scratch_(LLVM::AllocaOp::create(emit, program_.getType(), emit.getI8Type(),
                                        emit.constant(emit.getI32Type(), kVectorBytes),
                                        kVectorBytes)),
        misaligned_(LLVM::AllocaOp::create(emit, program_.getType(), emit.getI32Type(),
                                           emit.constant(emit.getI32Type(), 1))),
        operands_(
            LLVM::AllocaOp::create(emit, program_.getType(), emit.getI64Type(),
                                   emit.constant(emit.getI32Type(), HostProgram::max_operands))) {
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

  void barrier() override { callRuntime(offsetof(HostProgram, barrier), program_); }

  Expr shuffleXor(Expr word, unsigned laneMask) override {
    return shuffle(word, threadId() ^ laneMask);
  }

  Expr shuffle(Expr word, Expr lane) override {
    return emulate(HostInstruction::shuffle, {word, lane}, 1)[0];
  }

  Expr sharedMemory(unsigned, unsigned) override {
    return read(program_.getType(), program_, offsetof(HostProgram, shared_memory));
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
    using Kind = dsl::AtomicForm::Kind;
    if (atomic.form.kind < Kind::cas) return std::nullopt;
    const unsigned bytes = atomic.value.width() / 8;
    const Value address = redirect(atomic.address, bytes, predicate);
    if (atomic.form.kind == Kind::load) {
      auto read = LLVM::LoadOp::create(emit_, atomic.value.getType(), address, bytes);
      read.setOrdering(LLVM::AtomicOrdering::seq_cst);
      return select(predicate, emit_(read), 0);
    }
    if (atomic.form.kind == Kind::store) {
      LLVM::StoreOp::create(emit_, atomic.value, address, bytes)
          .setOrdering(LLVM::AtomicOrdering::seq_cst);
      return atomic.value.constant(0);
    }
    const Expr both = emit_.make<LLVM::AtomicCmpXchgOp>(address, atomic.expected, atomic.value,
                                                        LLVM::AtomicOrdering::seq_cst,
                                                        LLVM::AtomicOrdering::seq_cst);
    return select(predicate, emit_.make<LLVM::ExtractValueOp>(both, 0), 0);
  }

  SmallVector<Expr> loadMatrices(Expr offset, unsigned count, bool transposed) override {
    return emulate(HostInstruction::load_matrices, {offset, number(count), number(transposed)},
                   count);
  }

  void multiplyFragments(Type element, ArrayRef<Expr> a, ArrayRef<Expr> b,
                         MutableArrayRef<Expr> accumulator) override {
    const dsl::DType dtype = element.isF16()    ? dsl::f16
                             : element.isBF16() ? dsl::bf16
                             : element.isF32()  ? dsl::f32
                                                : dsl::i8;
    SmallVector<Expr> operands(a);
    operands.append(b.begin(), b.end());
    operands.append(accumulator.begin(), accumulator.end());
    operands.push_back(number(dsl::Binding(dtype).value()));
    for (const auto [sum, bits] :
         llvm::zip(accumulator, emulate(HostInstruction::multiply, operands, accumulator.size())))
      sum = bits.bitcast(sum.getType());
  }

  void copyAsync(Expr offset, Value address, unsigned bytes, Value predicate) override {
    emulate(HostInstruction::copy_async,
            {offset, emit_.make<LLVM::PtrToIntOp>(emit_.getI64Type(), address), number(bytes),
             predicate ? emit_(predicate) : number(1)});
  }

  void commitCopies() override { emulate(HostInstruction::commit_copies, {}); }
  void awaitCopies(unsigned pending) override {
    emulate(HostInstruction::await_copies, number(pending));
  }

  void print(StringRef format, ArrayRef<Expr> values) override {
    callPrintf(emit_, format, values);
  }

  void failIf(Expr fails, StringRef message) override {
    emit_.when(fails, [&] {
      LLVM::StoreOp::create(emit_, constantText(emit_, message),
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
  Expr number(int64_t value) { return emit_.constant(emit_.getI32Type(), value); }

  /// Calls the function at that offset in the `HostProgram`, which needs the threads to be fibers.
  void callRuntime(size_t field, ValueRange arguments) {
    emit_.module()->setAttr(kSynchronisesAttr, emit_.getUnitAttr());
    SmallVector<Value> operands{read(program_.getType(), program_, field)};
    llvm::append_range(operands, arguments);
    const Type none = LLVM::LLVMVoidType::get(emit_.getContext());
    LLVM::CallOp::create(
        emit_, LLVM::LLVMFunctionType::get(none, llvm::to_vector(arguments.getTypes())), operands);
  }

  /// Gives that many i32.
  SmallVector<Expr> emulate(HostInstruction instruction, ArrayRef<Expr> operands,
                            size_t numResults = 0) {
    for (const auto [i, operand] : llvm::enumerate(operands))
      LLVM::StoreOp::create(emit_, operand.bits().resize(64), advance(operands_, 8 * i));
    callRuntime(offsetof(HostProgram, emulate),
                {program_, threadId_, number(static_cast<int>(instruction)), operands_});
    return llvm::map_to_vector(llvm::seq(numResults), [&](size_t i) {
      return read(emit_.getI64Type(), operands_, 8 * i).resize(32);
    });
  }

  Value advance(Value pointer, size_t bytes) { return byteAfter(emit_(pointer), bytes); }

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
  Value operands_;
};

class EmulatorTarget : public Target {
 public:
  explicit EmulatorTarget(const Processor& processor) : processor_(processor) {}

  Abilities abilities() const override { return {HostProgram::shared_bytes, true, false, 128}; }

  Type pointerType(MLIRContext* context) const override {
    return LLVM::LLVMPointerType::get(context);
  }

  LLVM::LLVMFuncOp declareKernel(ImplicitLocOpBuilder& builder, StringRef name, ArrayRef<Type>,
                                 unsigned) const override {
    return declareHostKernel(builder, name);
  }

  std::unique_ptr<Thread> enterKernel(Emitter& emit) const override {
    return std::make_unique<EmulatedThread>(emit);
  }

  Expr call(StringRef function, ArrayRef<Expr> operands) const override {
    return callHostLibrary(function, operands);
  }

  /// Flushes subnormals where a GPU does, so that a fast approximation that needs them fails here
  /// too.
  Expr approximate(Approximation kind, ArrayRef<Expr> operands) const override {
    const Expr x = operands[0];
    switch (kind) {
      case Approximation::Exp2: return callLibrary("exp2", x);
      case Approximation::Exp2Normal: return flush(callLibrary("exp2", x));
      case Approximation::Log2: return callLibrary("log2", x);
      case Approximation::Log2Normal: return callLibrary("log2", flush(x));
      case Approximation::ReciprocalNormal: return flush(1 / flush(x));
      case Approximation::Divide: return x / operands[1];
      case Approximation::Sqrt: return x.emitter().make<math::SqrtOp>(x);
      case Approximation::Rsqrt: return 1 / x.emitter().make<math::SqrtOp>(x);
    }
    llvm_unreachable("every approximation is emulated");
  }

  MachineDescription description() const override { return processor_.description(); }
  llvm::Error complete(llvm::Module& module) const override { return keepLibraryCalls(module); }

 private:
  static Expr flush(Expr x) { return select(abs(x) < 0x1p-126, x * 0, x); }

  const Processor& processor_;
};

}  // namespace

llvm::Expected<std::unique_ptr<Target>> makeEmulatorTarget(StringRef name) {
  name.consume_front(dsl::emulator_prefix);
  // Its scalars gain nothing from AVX-512, for which LLVM 22 has a wrong `maximumnum`.
  llvm::Expected<const Processor&> processor =
      Processor::named(name == "x86-64-v4" ? "x86-64-v3" : name);
  if (!processor) return processor.takeError();
  return std::make_unique<EmulatorTarget>(*processor);
}

}  // namespace mlir::kiln
