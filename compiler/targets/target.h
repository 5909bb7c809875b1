// All that differs between the `cuda` and `emulator` targets. Layouts and the per-thread lowering
// are shared, so a machine without a GPU runs the same code that a GPU would.
#pragma once

#include <kiln/atomics.h>
#include <kiln/language.h>

#include <memory>
#include <optional>

#include "compiler/targets/machine.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::kiln {

/// The bytes of one access: one i8 or i16, or up to four i32.
using Words = SmallVector<Value, 4>;
/// The type of each word, and how many there are.
std::pair<IntegerType, unsigned> wordsOf(Builder& builder, unsigned bytes);

/// What every GPU gives a program without being asked.
inline constexpr unsigned kStaticSharedBytes = 48 << 10;

struct Abilities {
  /// A program can ask for at most this much shared memory.
  unsigned sharedBytes;
  /// Whether the target has sm_80's `mma`, `ldmatrix` and `cp.async`.
  bool tensorCores;
  /// See cuda/hopper/instructions.h.
  bool hopper;
  /// This many multiply-adds of a `dot` are unrolled. More let reads run ahead, but crowd the
  /// instruction cache and take longer to compile. It is a power of two.
  unsigned unrolledMultiplyAdds;
};

/// One lane's atomic. Its values are integers of the element's size.
struct Atomic {
  dsl::AtomicForm form;
  Type element;
  bool isUnsigned;
  Expr address;
  Expr value;
  Expr expected;
};

/// One thread's view of the kernel that is being lowered.
class Thread {
 public:
  virtual ~Thread() = default;

  /// The kernel's argument number `index`.
  virtual Expr argument(unsigned index, Type type) = 0;
  /// These three are i32.
  virtual Expr threadId() = 0;
  virtual Expr programId(unsigned axis) = 0;
  virtual Expr numPrograms(unsigned axis) = 0;
  /// Returns the warp's id in a form that the target knows to be uniform within the warp.
  virtual Expr warpId() { return threadId() >> kLaneBits; }
  /// Returns the thread's consumer warp group, 0 or 1, in a ping-pong kernel.
  Expr consumerGroup() { return warpId() >> llvm::Log2_32(kWarpsPerGroup); }

  virtual void barrier() = 0;
  /// The i32 that the lane whose id differs in `laneMask` passes. All threads call it together.
  virtual Expr shuffleXor(Expr word, unsigned laneMask) = 0;
  /// Returns the i32 that the lane with that id passes.
  virtual Expr shuffle(Expr word, Expr lane) = 0;
  /// Memory that the program's threads share, of at least that size. Every call gives the same.
  virtual Expr sharedMemory(unsigned bytes, unsigned alignment = kVectorBytes) = 0;
  /// Gives `fallback` and touches no memory where `predicate` is false. A null one is true.
  virtual Words load(Value address, unsigned bytes, Value predicate, const Words& fallback,
                     dsl::Cache cache) = 0;
  virtual void store(Value address, unsigned bytes, Value predicate, const Words& words,
                     dsl::Cache cache) = 0;
  virtual void prefetch(Value /*address*/, Value /*predicate*/) {}
  /// Gives the old bits, or 0 where `predicate` is false. It is nothing if the target has no such
  /// instruction; every target has `cas`, `load` and `store`. What a `store` gives is 0.
  virtual std::optional<Expr> atomic(const Atomic& atomic, Expr predicate) = 0;
  /// Adds 8 or 16 bytes of such floats to memory, each of them atomically.
  virtual bool canAddVectors(Type /*element*/) const { return false; }
  virtual void addVector(const dsl::AtomicForm&, Type /*element*/, Value /*address*/,
                         Value /*predicate*/, const Words&) {}

  // For `Abilities::tensorCores`. An offset is an i32, in bytes of shared memory.
  /// `ldmatrix`, for 1, 2 or 4 words.
  virtual SmallVector<Expr> loadMatrices(Expr offset, unsigned count, bool transposed) = 0;
  /// `mma`, on four words of A and two of B.
  virtual void multiplyFragments(Type element, ArrayRef<Expr> a, ArrayRef<Expr> b,
                                 MutableArrayRef<Expr> accumulator) = 0;
  /// Starts to copy 4, 8 or 16 bytes; or zeros where `predicate` is false.
  virtual void copyAsync(Expr offset, Value address, unsigned bytes, Value predicate) = 0;
  virtual void commitCopies() = 0;
  virtual void awaitCopies(unsigned pending) = 0;
  /// Turns an offset in shared memory into the address that the GPU's instructions take.
  virtual Expr sharedAddress(Expr offset) { return offset; }

  /// C's printf, on i64 and f64.
  virtual void print(StringRef format, ArrayRef<Expr> values) = 0;
  /// Ends the launch if `fails` is true in any thread. All threads call it together.
  virtual void failIf(Expr fails, StringRef message) = 0;

  /// Says that nothing so far depends on the kernel before this one.
  virtual void endSetUp() {}
  /// Called once the body is complete.
  virtual void finish() {}
};

/// A target whose programs are distributed over threads.
class Target : public Machine {
 public:
  /// The target that the module names, as "sm_90" or "emulator-x86-64"; null, with an error
  /// reported, if there is none.
  static std::unique_ptr<Target> of(ModuleOp module);

  virtual Abilities abilities() const = 0;

  virtual Type pointerType(MLIRContext* context) const = 0;
  /// An argument that is a pointer of another type is a tensor map.
  virtual LLVM::LLVMFuncOp declareKernel(ImplicitLocOpBuilder& builder, StringRef name,
                                         ArrayRef<Type> arguments, unsigned numThreads) const = 0;
  /// `emit` builds the body of a function from `declareKernel`.
  virtual std::unique_ptr<Thread> enterKernel(Emitter& emit) const = 0;

  /// Kiln's `cast` of a float to an integer, perhaps after `round`, if that is one instruction.
  virtual std::optional<Expr> toInteger(Expr, unsigned /*bits*/, bool /*isUnsigned*/,
                                        bool /*rounds*/) const {
    return std::nullopt;
  }

  /// A user's PTX, if the target runs that.
  virtual std::optional<Expr> inlinePtx(Emitter&, StringRef, Type, ArrayRef<Expr>) const {
    return std::nullopt;
  }
};

llvm::Expected<std::unique_ptr<Target>> makeCudaTarget(StringRef architecture, bool forOneChip);
llvm::Expected<std::unique_ptr<Target>> makeEmulatorTarget(StringRef name);

/// Calls a C maths function with the suffix for the operands' type, declaring it on first use.
Expr callLibrary(const Twine& name, ArrayRef<Expr> operands);
/// Declares an outside function on first use.
LLVM::LLVMFuncOp declareFunction(Emitter& emit, StringRef name, LLVM::LLVMFunctionType type);
/// A pointer, in that address space, to bytes that are part of the code.
Expr constantBytes(Emitter& emit, StringRef bytes, Type pointer);
Expr callIntrinsic(Emitter& emit, const Twine& name, Type result, ValueRange operands = {});

}  // namespace mlir::kiln
