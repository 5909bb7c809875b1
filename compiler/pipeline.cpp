#include "compiler/pipeline.h"

#include <atomic>

#include "compiler/import/import.h"
#include "compiler/passes/passes.h"
#include "compiler/report.h"
#include "compiler/targets/code_generation.h"
#include "compiler/targets/cpu/cpu_machine.h"
#include "compiler/targets/cuda/hopper/queues.h"
#include "compiler/targets/target.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::kiln {
namespace {

using dsl::CompileRequest;
using dsl::CompileResult;

/// The passes in which a GPU, or its emulator, differs from a CPU.
struct Backend {
  /// Null, with an error reported, if the module names no machine.
  std::unique_ptr<Machine> (*machineOf)(ModuleOp module);
  /// These follow the passes that decide precision, and still work on tiles.
  void (*addTilePasses)(OpPassManager& kernel);
  /// These go from tiles to one thread's code, with no structured control flow.
  void (*addLoweringPasses)(PassManager& passes, const CompileRequest& request);
};

std::unique_ptr<Pass> createBranches() {
  // To roll back, it would record each operation that each split of a block moves.
  return createSCFToControlFlowPass({.allowPatternRollback = false});
}

constexpr Backend kGpu{
    [](ModuleOp module) -> std::unique_ptr<Machine> { return Target::of(module); },
    [](OpPassManager& kernel) {
      kernel.addPass(createKilnRemoveDeadCode());
      kernel.addPass(createKilnClusterLoads());
      kernel.addPass(createKilnPlanDots());
      kernel.addPass(createKilnPipelineLoads());
      kernel.addPass(createKilnAssignLayouts());
      kernel.addPass(createKilnInsertBarriers());
    },
    [](PassManager& passes, const CompileRequest&) {
      passes.addPass(createKilnDistribute());
      passes.addPass(createKilnLowerMaths());
      passes.addPass(createBranches());
    }};

constexpr Backend kCpu{
    [](ModuleOp module) -> std::unique_ptr<Machine> { return CpuMachine::of(module); },
    [](OpPassManager& kernel) {
      kernel.addPass(createKilnPrepareForCpu());
      kernel.addPass(createKilnRemoveDeadCode());
    },
    [](PassManager& passes, const CompileRequest& request) {
      passes.addPass(createKilnVectorise({.fuses = request.fuse_multiply_add}));
      passes.addPass(createBranches());
      passes.addPass(createKilnLowerVectors());
    }};

const Backend& backendOf(const CompileRequest& request) {
  return request.target.starts_with("sm_") || request.target.starts_with(dsl::emulator_prefix)
             ? kGpu
             : kCpu;
}

/// From a program on tiles to the same program, which for a GPU has layouts and barriers.
void addTilePasses(PassManager& passes, const CompileRequest& request) {
  OpPassManager& kernel = passes.nest<func::FuncOp>();
  kernel.addPass(createCSEPass());
  kernel.addPass(createKilnRelaxPrecision());
  if (request.fuse_multiply_add) kernel.addPass(createKilnFuseMultiplyAdd());
  backendOf(request).addTilePasses(kernel);
}

/// From there to one thread's code in the LLVM dialect.
void addLoweringPasses(PassManager& passes, const CompileRequest& request, const Machine& target) {
  backendOf(request).addLoweringPasses(passes, request);
  passes.addPass(createConvertMathToLLVMPass());
  passes.addPass(createArithToLLVMConversionPass());
  passes.addPass(createConvertControlFlowToLLVMPass());
  if (request.line_info) {
    // PTX with more than `.loc` directives would be compiled for debugging, without optimisation.
    passes.addPass(LLVM::createDIScopeForLLVMFuncOpPass(
        {target.description().loadsAssembly ? LLVM::DIEmissionKind::DebugDirectivesOnly
                                            : LLVM::DIEmissionKind::LineTablesOnly}));
  }
}

std::string describe(const Diagnostic& diagnostic, const dsl::Trace& trace) {
  std::string place;
  if (const auto line = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>()) {
    place = (line.getFilename().getValue() + ":" + Twine(line.getLine()) + ": ").str();
  }
  return place + "in kernel '" + trace.name + "': " + diagnostic.str();
}

/// Reports what goes wrong as a diagnostic.
void run(ModuleOp module, const CompileRequest& request, CompileResult& result) {
  const std::unique_ptr<Machine> target = backendOf(request).machineOf(module);
  if (!target) {
    result.blame = CompileResult::Blame::target;
    return;
  }

  PassManager tilePasses(module.getContext());
  addTilePasses(tilePasses, request);
  if (failed(tilePasses.run(module))) return;
  if (request.output == CompileRequest::Output::mlir) {
    llvm::raw_string_ostream out(result.output);
    module.print(out, OpPrintingFlags().enableDebugInfo(request.line_info));
    out << '\n';
    return;
  }

  if (request.output == CompileRequest::Output::report) {
    result.output = report(*module.getOps<func::FuncOp>().begin(), request.assumptions);
    return;
  }

  result.needs.tensor_maps = tensorMapsOf(*module.getOps<func::FuncOp>().begin());
  PassManager loweringPasses(module.getContext());
  // The code is many times longer from here on, and the translation verifies what comes of it.
  loweringPasses.enableVerifier(false);
  addLoweringPasses(loweringPasses, request, *target);
  if (failed(loweringPasses.run(module))) return;
  result.synchronises = module->hasAttr(kSynchronisesAttr);
  result.needs.shared_bytes = static_cast<int>(numberOf(module, kDynamicSharedAttr));
  result.needs.clusters = module->hasAttr(kClustersAttr);
  result.needs.extra_warps = static_cast<int>(numberOf(module, kExtraWarpsAttr));

  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> translated = translateModuleToLLVMIR(module, context, "kiln");
  if (!translated) {
    emitError(module.getLoc(), "the lowering made invalid LLVM IR");
    return;
  }
  // The lowering may have narrowed the target to one chip.
  llvm::Expected<std::string> code =
      generateCode(*translated, *backendOf(request).machineOf(module), request.output);
  if (code) {
    result.output = std::move(*code);
  } else {
    emitError(module.getLoc(), llvm::toString(code.takeError()));
  }
}

/// An MLIR context for one compile at a time. Setting one up is a tenth of a small compile, so one
/// is kept for the next; but not for long, as a context never frees what it has seen.
class BorrowedContext {
 public:
  BorrowedContext() : kept_(spare.exchange(nullptr)) {
    if (kept_) return;
    DialectRegistry registry;
    registerDialects(registry);
    kept_ = std::make_unique<Kept>();
    kept_->context.appendDialectRegistry(registry);
    kept_->context.loadAllAvailableDialects();
  }
  ~BorrowedContext() {
    if (++kept_->uses < kMaxUses) kept_.reset(spare.exchange(kept_.release()));
  }
  BorrowedContext(const BorrowedContext&) = delete;
  BorrowedContext& operator=(const BorrowedContext&) = delete;

  MLIRContext& get() const { return kept_->context; }

 private:
  struct Kept {
    MLIRContext context{MLIRContext::Threading::DISABLED};
    unsigned uses = 0;
  };

  static constexpr unsigned kMaxUses = 32;
  static inline std::atomic<Kept*> spare = nullptr;
  std::unique_ptr<Kept> kept_;
};

}  // namespace

void registerDialects(DialectRegistry& registry) {
  registry.insert<KilnDialect, arith::ArithDialect, func::FuncDialect, math::MathDialect,
                  scf::SCFDialect, LLVM::LLVMDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

void registerPasses() {
  registerKilnPasses();
  registerPass([] { return createCSEPass(); });
  registerPass([] { return createSCFToControlFlowPass(); });
  registerPass([] { return createConvertMathToLLVMPass(); });
  registerPass([] { return createArithToLLVMConversionPass(); });
  registerPass([] { return createConvertControlFlowToLLVMPass(); });
}

CompileResult compile(const CompileRequest& request) noexcept {
  const BorrowedContext borrowed;
  MLIRContext& context = borrowed.get();

  CompileResult result;
  result.symbol = symbolOf(*request.trace);
  const ScopedDiagnosticHandler handler(&context, [&](Diagnostic& diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error && result.error.empty()) {
      result.error = describe(diagnostic, *request.trace);
      if (blamesKernel(diagnostic)) result.blame = CompileResult::Blame::kernel;
    }
  });
  run(*importTrace(context, request), request, result);
  return result;
}

}  // namespace mlir::kiln
