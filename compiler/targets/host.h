// What the `cpu` and `emulator` targets share: the processors, and the calls that their code makes.
#pragma once

#include "compiler/targets/machine.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::kiln {

/// A standard level of features, so that hosts can share a cache.
struct Processor {
  static llvm::Expected<const Processor&> named(StringRef name);

  bool isX86() const { return name.starts_with("x86"); }
  MachineDescription description() const;

  StringRef name;
  unsigned vectorBytes;
  unsigned vectorRegisters;
  /// Whether it has `fma`, and conversions to and from f16.
  bool hasFmaAndHalves;
  /// The names of SLEEF's functions for this processor end with this suffix.
  StringRef sleefSuffix;
};

/// Declares a function that has the signature of `HostKernel`.
LLVM::LLVMFuncOp declareHostKernel(ImplicitLocOpBuilder& builder, StringRef name);

Expr byteAfter(Expr pointer, size_t bytes);
/// Returns a pointer to the text as a C string.
Expr constantText(Emitter& emit, StringRef text);
void callPrintf(Emitter& emit, StringRef format, ArrayRef<Expr> values);

/// `Machine::call` on scalars. libm's f64 functions, rounded, are as good as f32 gets, and the same
/// in every version of it.
Expr callHostLibrary(StringRef function, ArrayRef<Expr> operands);

/// LLVM 22 rewrites some calls of `fmod` as if no operand could be NaN, so it rewrites no calls.
llvm::Error keepLibraryCalls(llvm::Module& module);

}  // namespace mlir::kiln
