#include "compiler/targets/cpu/cpu_machine.h"

#include "compiler/targets/cpu/accurate_forms.h"
#include "compiler/targets/cpu/buffers.h"
#include "compiler/targets/target.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FormatVariadic.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::kiln {
namespace {

using namespace cpu;

struct SleefFunction {
  StringRef name;
  /// Its bound in tenths of an ULP, as its name has it.
  StringRef accuracy;
  /// From these magnitudes on it overflows too early, in f32 and in f64; 0 if it never does.
  double floatLimit = 0;
  double doubleLimit = 0;
};

constexpr SleefFunction kSleefFunctions[] = {{"acos", "u10"},
                                             {"acosh", "u10", 1e18, 1e150},
                                             {"asin", "u10"},
                                             {"asinh", "u10", 1e18, 1e150},
                                             {"atan", "u10"},
                                             {"atanh", "u10"},
                                             {"cbrt", "u10"},
                                             {"cos", "u10"},
                                             {"cosh", "u10", 88, 709},
                                             {"erf", "u10"},
                                             {"exp", "u10", 0, 709},
                                             {"exp2", "u10"},
                                             {"expm1", "u10", 88, 709},
                                             {"hypot", "u05"},
                                             {"log", "u10"},
                                             {"log10", "u10"},
                                             {"log1p", "u10", 1e37, 1e306},
                                             {"log2", "u10"},
                                             {"pow", "u10"},
                                             {"sin", "u10"},
                                             {"sinh", "u10", 88, 709},
                                             {"tan", "u10"},
                                             {"tanh", "u10"}};

/// Calls the C library for one lane after another.
Expr callForEachLane(StringRef function, ArrayRef<Expr> operands) {
  const Expr x = operands[0];
  if (lanesOf(x) == 1) return callHostLibrary(function, operands);
  Emitter& emit = x.emitter();
  const Type element = getElementTypeOrSelf(x);
  const auto arrays = llvm::map_to_vector(operands, [&](Expr operand) {
    const Expr array = allocateOnStack(emit, x.getType());
    writeMemory(array, operand);
    return array;
  });
  emit.repeat(emit.constant(emit.getI64Type(), lanesOf(x)), {}, [&](ValueRange lane) {
    const auto scalars = llvm::map_to_vector(arrays, [&](Expr array) {
      return readMemory(advance(array, emit(lane[0]), element), element);
    });
    writeMemory(advance(arrays[0], emit(lane[0]), element), callHostLibrary(function, scalars));
    scf::YieldOp::create(emit);
  });
  return readMemory(arrays[0], x.getType());
}

/// With AVX-512, LLVM 22 folds a truncation into a masked store. If it then finds that the mask has
/// one lane, it stores that element without truncating it, and so overwrites its neighbours.
void hideMask(llvm::CallInst& store) {
  llvm::IRBuilder<> builder(&store);
  llvm::Use& mask = store.getArgOperandUse(store.arg_size() - 1);
  llvm::Type* bits =
      builder.getIntNTy(cast<llvm::FixedVectorType>(mask->getType())->getNumElements());
  llvm::Type* word = builder.getInt64Ty();
  llvm::CallInst* hidden =
      builder.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(word, word, false), "",
                                              "=r,0", /*hasSideEffects=*/false),
                         builder.CreateZExt(builder.CreateBitCast(mask, bits), word));
  hidden->setDoesNotAccessMemory();
  mask = builder.CreateBitCast(builder.CreateTrunc(hidden, bits), mask->getType());
}

Expr root(Expr x) { return x.emitter().make<math::SqrtOp>(x); }

}  // namespace

std::unique_ptr<CpuMachine> CpuMachine::of(ModuleOp module) {
  const auto name = module->getAttrOfType<StringAttr>(kTargetAttr);
  llvm::Expected<const Processor&> processor = Processor::named(name ? name.getValue() : "");
  if (processor) return std::make_unique<CpuMachine>(*processor);
  emitError(module.getLoc(), llvm::toString(processor.takeError()));
  return nullptr;
}

Expr CpuMachine::call(StringRef function, ArrayRef<Expr> operands) const {
  const Expr x = operands[0];
  if (function == "rsqrt") return 1 / root(x);
  if (const std::optional<Expr> inlined = buildAccurateForm(*this, function, x)) return *inlined;
  const SleefFunction* found = std::ranges::find(kSleefFunctions, function, &SleefFunction::name);
  if (found == std::end(kSleefFunctions)) return callForEachLane(function, operands);
  Expr result = callSleef(function, found->accuracy, operands);
  // These lose the sign of the least subnormal, and are their operand near 0.
  if (llvm::is_contained({"asinh", "log1p", "tan"}, function))
    result = select(abs(x) < 0x1p-60, x, result);
  const auto byLibrary = [&] { return callForEachLane(function, operands); };
  // It overflows a little before the largest float.
  if (function == "pow") return unlessRare(~equal(abs(result), HUGE_VAL), result, byLibrary);
  const double limit = x.width() == 32 ? found->floatLimit : found->doubleLimit;
  return limit == 0 ? result : unlessRare(~(abs(x) > limit), result, byLibrary);
}

/// These are SLEEF's deterministic functions, in which no lane's result depends on its neighbours.
Expr CpuMachine::callSleef(StringRef function, StringRef accuracy, ArrayRef<Expr> operands) const {
  const Expr x = operands[0];
  Emitter& emit = x.emitter();
  const unsigned native = 8 * processor.vectorBytes / x.width();
  const Type type = withLanes(getElementTypeOrSelf(x), native);
  const std::string name =
      llvm::formatv("Sleef_{0}inz_{1}{2}{3}_{4}{5}", processor.hasFmaAndHalves ? 'f' : 'c',
                    function, x.width() == 32 ? 'f' : 'd', native, accuracy, processor.sleefSuffix);
  LLVM::LLVMFuncOp callee = declareFunction(
      emit, name, LLVM::LLVMFunctionType::get(type, SmallVector<Type>(operands.size(), type)));
  // LLVM may then drop a call, or hoist it out of a loop.
  callee.setMemoryEffectsAttr(LLVM::MemoryEffectsAttr::get(
      emit.getContext(), SmallVector<LLVM::ModRefInfo>(6, LLVM::ModRefInfo::NoModRef)));
  callee.setNoUnwind(true);
  callee.setWillReturn(true);
  SmallVector<Expr> pieces;
  for (unsigned first = 0; first < lanesOf(x); first += native) {
    const auto arguments = llvm::map_to_vector(operands, [&](Expr operand) -> Value {
      return pickLanes(operand, native, [&](unsigned i) { return (first + i) % lanesOf(x); });
    });
    pieces.push_back(emit.make<LLVM::CallOp>(callee, arguments));
  }
  return pickLanes(concatenate(pieces), lanesOf(x), std::identity());
}

Expr CpuMachine::approximate(Approximation kind, ArrayRef<Expr> operands) const {
  const Expr x = operands[0];
  switch (kind) {
    case Approximation::Exp2: return call("exp2", x);
    case Approximation::Exp2Normal: return exp2Normal(x);
    case Approximation::Log2:
    case Approximation::Log2Normal: return call("log", x) * std::numbers::log2e;
    case Approximation::ReciprocalNormal: return 1 / x;
    case Approximation::Divide: return x / operands[1];
    case Approximation::Sqrt: return root(x);
    case Approximation::Rsqrt: return 1 / root(x);
  }
  llvm_unreachable("there is no other approximation");
}

llvm::Error CpuMachine::complete(llvm::Module& module) const {
  for (llvm::Function& function : module) {
    if (function.getIntrinsicID() != llvm::Intrinsic::masked_store || processor.vectorBytes != 64)
      continue;
    for (llvm::User* user : function.users()) hideMask(cast<llvm::CallInst>(*user));
  }
  return keepLibraryCalls(module);
}

MachineDescription CpuMachine::description() const {
  MachineDescription result = processor.description();
  result.hasHotLoops = true;
  return result;
}

}  // namespace mlir::kiln
