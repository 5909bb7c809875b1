// What both lowerings need of the processor that they make code for.
#pragma once

#include <array>
#include <optional>

#include "compiler/dialect/expr.h"
#include "llvm/Support/Error.h"

namespace llvm {
class Module;
}

namespace mlir::kiln {

using Pair = std::array<Expr, 2>;

/// The f32 instructions that the fast approximations of maths functions are built from. Each is
/// good to about 2^-22.
enum class Approximation : uint8_t {
  Exp2,              ///< Subnormal results are kept.
  Exp2Normal,        ///< Subnormal results may be 0.
  Log2,              ///< The error is absolute near 1.
  Log2Normal,        ///< The same, but subnormal operands may be 0.
  ReciprocalNormal,  ///< Subnormal operands and results may be 0.
  Divide,
  Sqrt,
  Rsqrt,
};

/// How to ask LLVM for a machine's code.
struct MachineDescription {
  std::string triple;
  std::string processor;
  std::string features;
  /// Whether a device loads assembly text rather than an object file.
  bool loadsAssembly;
  /// Whether the code is loops that nothing optimises after LLVM.
  bool hasHotLoops = false;
};

class Machine {
 public:
  virtual ~Machine() = default;

  /// Convert two f32 to the bits of a narrower float and back, if there is an instruction for it.
  virtual std::optional<Pair> narrow(const Pair&, FloatType) const { return std::nullopt; }
  virtual std::optional<Pair> widen(const Pair&, FloatType) const { return std::nullopt; }

  /// An accurate f32 or f64 function, by its name in C without the suffix; or `rsqrt`.
  virtual Expr call(StringRef function, ArrayRef<Expr> operands) const = 0;
  virtual Expr approximate(Approximation kind, ArrayRef<Expr> operands) const = 0;

  virtual MachineDescription description() const = 0;
  /// Adds what MLIR cannot say, and the definitions of what `call` declared unless the loader finds
  /// them.
  virtual llvm::Error complete(llvm::Module&) const { return llvm::Error::success(); }
  /// Makes any last changes to the code that LLVM's back end has generated.
  virtual std::string finishCode(std::string code) const { return code; }
};

}  // namespace mlir::kiln
