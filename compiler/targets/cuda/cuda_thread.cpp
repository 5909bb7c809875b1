#include "compiler/targets/cuda/cuda_thread.h"

#include "compiler/targets/cuda/dependent_launch.h"
#include "compiler/targets/cuda/inline_ptx.h"
#include "llvm/ADT/StringExtras.h"
#include "mlir/IR/Matchers.h"

namespace mlir::kiln {
namespace {

constexpr unsigned kSharedAddressSpace = 3;
constexpr unsigned kMaxPrintArguments = 32;

template <class Enum>
std::string spell(Enum value, std::initializer_list<const char*> names) {
  return names.begin()[static_cast<size_t>(value) % names.size()];
}

/// The order and the scope of an `atom`, `ld` or `st`. Only an access that has them is "strong" in
/// PTX's memory model: one with just a cache operator, such as `.cv`, may be moved or dropped.
std::string strength(const dsl::AtomicForm& form) {
  return spell(form.order, {".relaxed", ".acquire", ".release", ".acq_rel"}) +
         spell(form.scope, {".cta", ".gpu", ".sys"}) + ".global";
}

/// The operation and type of PTX's `atom`; empty if it has none.
std::string atomicName(const Atomic& atomic, unsigned capability) {
  using Kind = dsl::AtomicForm::Kind;
  const Kind kind = atomic.form.kind;
  const std::string bits = std::to_string(atomic.value.width());
  if (kind == Kind::add && atomic.element.isF16()) return "add.noftz.f16";
  if (kind == Kind::add && atomic.element.isBF16()) return capability >= 90 ? "add.noftz.bf16" : "";
  if (kind != Kind::cas && atomic.value.width() == 16) return "";
  const std::string name = spell(kind, {"add", "min", "max", "and", "or", "xor", "exch", "cas"});
  if (kind > Kind::max) return name + ".b" + bits;
  if (isa<FloatType>(atomic.element)) return kind == Kind::add ? name + ".f" + bits : "";
  return name + (kind == Kind::add || atomic.isUnsigned ? ".u" : ".s") + bits;
}

/// Single elements come in long series. With their constant steps in the operand, the assembler has
/// less to do.
std::string addressOperand(InlinePtx& ptx, Value address, unsigned bytes) {
  auto step = address.getDefiningOp<LLVM::GEPOp>();
  APInt count;
  if (bytes > 4 || !step || step.getDynamicIndices().size() != 1 ||
      !matchPattern(step.getDynamicIndices()[0], m_ConstantInt(&count)) || !count.isIntN(20))
    return "[" + ptx.operand(address) + "]";
  const uint64_t offset = count.getZExtValue() * step.getElemType().getIntOrFloatBitWidth() / 8;
  return "[" + ptx.operand(step.getBase()) + "+" + std::to_string(offset) + "]";
}

class CudaThread : public Thread {
 public:
  CudaThread(Emitter& emit, unsigned capability, unsigned sharedLimit)
      : emit_(emit), entry_(emit.getBlock()), capability_(capability), sharedLimit_(sharedLimit) {}

  Expr argument(unsigned index, Type) override { return emit_(entry_->getArgument(index)); }
  Expr threadId() override { return specialRegister("tid", 0); }
  Expr programId(unsigned axis) override { return specialRegister("ctaid", axis); }
  Expr numPrograms(unsigned axis) override { return specialRegister("nctaid", axis); }

  /// A shuffle's result is what ptxas keeps in a uniform register.
  Expr warpId() override {
    if (!warpId_) {
      const OpBuilder::InsertionGuard guard(emit_);
      emit_.setInsertionPointToStart(entry_);
      const auto number = [&](int value) { return emit_.make<arith::ConstantIntOp>(value, 32); };
      warpId_ = callIntrinsic(
          emit_, "nvvm.shfl.sync.idx.i32", emit_.getI32Type(),
          {number(-1), threadId() >> number(kLaneBits), number(0), number(kWarpSize - 1)});
    }
    return emit_(warpId_);
  }

  /// All threads of a program take the same way through its loops and branches, as the `aligned`
  /// form needs. That holds because each value is the same in every thread that has a copy of it.
  void barrier() override {
    const auto number = [&](unsigned value) { return emit_.constant(emit_.getI32Type(), value); };
    const auto call = [&](StringRef form, ValueRange operands) {
      LLVM::CallIntrinsicOp::create(
          emit_, emit_.getStringAttr("llvm.nvvm.barrier.cta.sync.aligned." + form), operands);
    };
    if (numberOf(emit_.module(), kExtraWarpsAttr) == 0) return call("all", number(0));
    // The producer takes no part, and each consumer warp group has a barrier of its own.
    call("count", {emit_.module()->hasAttr(kPingPongAttr) ? consumerGroup() + 1 : number(1),
                   number(numWarpsOf(entry_->getParentOp()) * kWarpSize)});
  }

  Expr shuffleXor(Expr word, unsigned laneMask) override {
    return callIntrinsic(
        emit_, "nvvm.shfl.sync.bfly.i32", word.getType(),
        {word.constant(-1), word, word.constant(laneMask), word.constant(kWarpSize - 1)});
  }

  Expr shuffle(Expr word, Expr lane) override {
    return callIntrinsic(emit_, "nvvm.shfl.sync.idx.i32", word.getType(),
                         {word.constant(-1), word, lane, word.constant(kWarpSize - 1)});
  }

  Expr sharedMemory(unsigned bytes, unsigned alignment) override {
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
    shared_.setAlignment(std::max<uint64_t>(*shared_.getAlignment(), alignment));
    return emit_.make<LLVM::AddressOfOp>(shared_);
  }

  Expr sharedAddress(Expr offset) override {
    return emit_.make<LLVM::PtrToIntOp>(offset.getType(), sharedMemory(0, 0)) + offset;
  }

  Words load(Value address, unsigned bytes, Value predicate, const Words& fallback,
             dsl::Cache cache) override {
    if (emit_.getBlock() == entry_) {
      traffic_.add(bytes);
      if (bytes >= 8) traffic_.wideLoads.push_back({address, predicate, bytes});
    }
    const auto [type, count] = wordsOf(emit_, bytes);
    InlinePtx ptx(emit_);
    SmallVector<std::string> registers;
    for (unsigned i = 0; i < count; ++i) {
      registers.push_back(ptx.result(bytes == 1 ? emit_.getI16Type() : type));
    }
    for (unsigned i = 0; predicate && i < count; ++i) ptx.initialise(i, inRegister(fallback[i]));
    const std::string guard = ptx.guard(predicate);
    Words words =
        ptx.emitOrdered(guard + "ld.global" + spell(cache, {"", ".cg", ".cs"}) + suffix(bytes) +
                        " " + list(registers) + ", " + addressOperand(ptx, address, bytes) + ";");
    words[0] = emit_(words[0]).resize(type.getWidth());
    return words;
  }

  void store(Value address, unsigned bytes, Value predicate, const Words& words,
             dsl::Cache cache) override {
    if (emit_.getBlock() == entry_) traffic_.add(bytes);
    InlinePtx ptx(emit_);
    SmallVector<std::string> registers;
    for (const Value word : words) registers.push_back(ptx.operand(inRegister(word)));
    const std::string guard = ptx.guard(predicate);
    ptx.emitOrdered(guard + "st.global" + spell(cache, {"", ".cg", ".cs"}) + suffix(bytes) + " " +
                    addressOperand(ptx, address, bytes) + ", " + list(registers) + ";");
  }

  void prefetch(Value address, Value predicate) override {
    InlinePtx ptx(emit_);
    const std::string guard = ptx.guard(predicate);
    ptx.emitOrdered(guard + "prefetch.global.L2 [" + ptx.operand(address) + "];");
  }

  std::optional<Expr> atomic(const Atomic& atomic, Expr predicate) override {
    if (atomic.form.kind > dsl::AtomicForm::Kind::cas) return loadOrStore(atomic, predicate);
    const std::string name = atomicName(atomic, capability_);
    if (name.empty()) return std::nullopt;
    InlinePtx ptx(emit_);
    std::string operands = ptx.result(atomic.value.getType());
    ptx.initialise(0, atomic.value.constant(0));
    operands += ", [" + ptx.operand(atomic.address) + "], ";
    if (atomic.form.kind == dsl::AtomicForm::Kind::cas)
      operands += ptx.operand(atomic.expected) + ", ";
    operands += ptx.operand(atomic.value);
    const std::string guard = ptx.guard(predicate);
    return emit_(ptx.emitOrdered(guard + "atom" + strength(atomic.form) + "." + name + " " +
                                 operands + ";")[0]);
  }

  bool canAddVectors(Type element) const override {
    return capability_ >= 90 && (element.isF32() || element.isF16() || element.isBF16());
  }

  /// `red` gives no result, but cannot acquire.
  void addVector(const dsl::AtomicForm& form, Type element, Value address, Value predicate,
                 const Words& words) override {
    const bool acquires =
        form.order == dsl::MemoryOrder::acquire || form.order == dsl::MemoryOrder::acq_rel;
    InlinePtx ptx(emit_);
    SmallVector<std::string> old;
    while (acquires && old.size() < words.size()) old.push_back(ptx.result(emit_.getI32Type()));
    const std::string count = ".v" + std::to_string(words.size());
    std::string text = (acquires ? "atom" : "red") + strength(form) + ".add";
    text += element.isF32() ? count + ".f32 "
                            : ".noftz" + count + (element.isF16() ? ".f16x2 " : ".bf16x2 ");
    if (acquires) text += list(old) + ", ";
    text += "[" + ptx.operand(address) + "], ";
    text += list(llvm::map_to_vector(words, [&](Value word) { return ptx.operand(word); }));
    ptx.emitOrdered(ptx.guard(predicate) + text + ";");
  }

  SmallVector<Expr> loadMatrices(Expr offset, unsigned count, bool transposed) override {
    InlinePtx ptx(emit_);
    SmallVector<std::string> words;
    while (words.size() < count) words.push_back(ptx.result(emit_.getI32Type()));
    return llvm::map_to_vector(
        ptx.emitOrdered("ldmatrix.sync.aligned.m8n8.x" + Twine(count) +
                        (transposed ? ".trans" : "") + ".shared.b16 {" + llvm::join(words, ", ") +
                        "}, [" + ptx.operand(sharedAddress(offset)) + "];"),
        [&](Value word) { return emit_(word); });
  }

  void multiplyFragments(Type element, ArrayRef<Expr> a, ArrayRef<Expr> b,
                         MutableArrayRef<Expr> accumulator) override {
    InlinePtx ptx(emit_);
    const auto results =
        llvm::map_to_vector(accumulator, [&](Expr sum) { return ptx.result(sum.getType()); });
    const std::string sum = accumulator[0].isFloat() ? ".f32" : ".s32";
    const std::string factor = "." + tensorCoreName(element);
    std::string text = "mma.sync.aligned.m16n8k" +
                       std::to_string(8 * kStepBytes / element.getIntOrFloatBitWidth()) +
                       ".row.col" + sum + factor + factor + sum + " " + list(results);
    for (const ArrayRef<Expr> fragment : {a, b, ArrayRef<Expr>(accumulator)})
      text += ", " + ptx.operands(fragment);
    for (const auto [old, result] : llvm::zip(accumulator, ptx.emitOrdered(text + ";")))
      old = emit_(result);
  }

  void copyAsync(Expr offset, Value address, unsigned bytes, Value predicate) override {
    InlinePtx ptx(emit_);
    std::string text = bytes == kVectorBytes ? "cp.async.cg" : "cp.async.ca";
    text += ".shared.global [" + ptx.operand(sharedAddress(offset));
    text += "], [" + ptx.operand(address) + "], " + std::to_string(bytes);
    if (predicate) text += ", " + ptx.operand(select(emit_(predicate), offset.constant(bytes), 0));
    ptx.emitOrdered(text + ";");
  }

  void commitCopies() override { InlinePtx(emit_).emitOrdered("cp.async.commit_group;"); }

  void awaitCopies(unsigned pending) override {
    InlinePtx(emit_).emitOrdered("cp.async.wait_group " + Twine(pending) + ";");
  }

  void print(StringRef format, ArrayRef<Expr> values) override {
    const Type pointer = LLVM::LLVMPointerType::get(emit_.getContext());
    if (!printBuffer_) {
      const Value slots = emit_.constant(emit_.getI32Type(), kMaxPrintArguments);
      const OpBuilder::InsertionGuard guard(emit_);
      emit_.setInsertionPointAfterValue(slots);
      printBuffer_ = LLVM::AllocaOp::create(emit_, pointer, emit_.getI64Type(), slots, 8);
    }
    for (const auto [i, value] : llvm::enumerate(values)) {
      LLVM::StoreOp::create(emit_, value,
                            LLVM::GEPOp::create(emit_, pointer, emit_.getI64Type(), printBuffer_,
                                                ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(i)}));
    }
    callDriver("vprintf", emit_.getI32Type(), {text(format), printBuffer_});
  }

  void failIf(Expr fails, StringRef message) override {
    emit_.when(fails, [&] {
      const StringRef kernel = cast<LLVM::LLVMFuncOp>(entry_->getParentOp()).getName();
      callDriver("__assertfail", LLVM::LLVMVoidType::get(emit_.getContext()),
                 {text(message), text("kiln"), emit_.constant(emit_.getI32Type(), 0), text(kernel),
                  emit_.constant(emit_.getI64Type(), 1)});
    });
  }

  void endSetUp() override { endOfSetUp_ = &entry_->back(); }

  void finish() override {
    // A launch without PDL needs room for one more byte.
    if (capability_ >= 90)
      insertDependentLaunch(emit_, *entry_, endOfSetUp_, traffic_, sharedBytes_ < sharedLimit_);
    if (sharedBytes_ < kStaticSharedBytes) return;
    emit_.module()->setAttr(kDynamicSharedAttr, emit_.getI32IntegerAttr(sharedBytes_));
    shared_.setGlobalType(LLVM::LLVMArrayType::get(emit_.getI8Type(), 0));
    shared_.setLinkage(LLVM::Linkage::External);
  }

 private:
  /// The element is one access of its own width, so that no reader sees half of it.
  Expr loadOrStore(const Atomic& atomic, Expr predicate) {
    const std::string form = strength(atomic.form) + ".b" + std::to_string(atomic.value.width());
    const Expr zero = atomic.value.constant(0);
    InlinePtx ptx(emit_);
    if (atomic.form.kind == dsl::AtomicForm::Kind::store) {
      const std::string value = ptx.operand(inRegister(atomic.value));
      const std::string guard = ptx.guard(predicate);
      ptx.emitOrdered(guard + "st" + form + " [" + ptx.operand(atomic.address) + "], " + value +
                      ";");
      return zero;
    }
    const Value otherwise = inRegister(zero);
    const std::string result = ptx.result(otherwise.getType());
    ptx.initialise(0, otherwise);
    const std::string guard = ptx.guard(predicate);
    return emit_(ptx.emitOrdered(guard + "ld" + form + " " + result + ", [" +
                                 ptx.operand(atomic.address) + "];")[0])
        .resize(zero.width());
  }

  Expr specialRegister(StringRef name, unsigned axis) {
    return callIntrinsic(emit_, "nvvm.read.ptx.sreg." + name + "." + Twine("xyz"[axis]),
                         emit_.getI32Type());
  }

  Value text(StringRef characters) {
    MLIRContext* context = emit_.getContext();
    return LLVM::AddrSpaceCastOp::create(
        emit_, LLVM::LLVMPointerType::get(context),
        constantBytes(emit_, characters.str() + '\0',
                      LLVM::LLVMPointerType::get(context, kGlobalAddressSpace)));
  }

  void callDriver(StringRef name, Type result, ValueRange arguments) {
    const auto type = LLVM::LLVMFunctionType::get(result, llvm::to_vector(arguments.getTypes()));
    LLVM::CallOp::create(emit_, declareFunction(emit_, name, type), arguments);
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
  unsigned sharedLimit_;
  Traffic traffic_;
  LLVM::GlobalOp shared_;
  unsigned sharedBytes_ = 0;
  Value printBuffer_;
  Value warpId_;
  Operation* endOfSetUp_ = nullptr;
};

}  // namespace

std::unique_ptr<Thread> makeCudaThread(Emitter& emit, unsigned capability, unsigned sharedLimit) {
  return std::make_unique<CudaThread>(emit, capability, sharedLimit);
}

}  // namespace mlir::kiln
