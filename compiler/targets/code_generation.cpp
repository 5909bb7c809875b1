#include "compiler/targets/code_generation.h"

#include <mutex>

#include "compiler/targets/machine.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir::kiln {
namespace {

using Output = dsl::CompileRequest::Output;

/// The lowering has unrolled and vectorised already, and the driver optimises PTX again. So this is
/// a small part of -O2, at a fraction of its time.
constexpr StringLiteral kPasses =
    "always-inline,globaldce,"
    "function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,simplifycfg,early-cse,"
    "adce),"
    "globaldce";
constexpr StringLiteral kLoopPasses =
    ",function(loop-mssa(loop-rotate,licm,loop-deletion),simplifycfg)";

void initializeBackEnds() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });
}

llvm::Expected<std::unique_ptr<llvm::TargetMachine>> createMachine(
    const MachineDescription& wanted) {
  initializeBackEnds();
  const llvm::Triple triple(wanted.triple);
  std::string error;
  const llvm::Target* backEnd = llvm::TargetRegistry::lookupTarget(triple, error);
  if (backEnd == nullptr) return llvm::createStringError(error);
  llvm::TargetOptions options;
  // Multiply-adds were chosen on whole tiles. This also makes ptxas leave the rest apart.
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  options.MCOptions.AsmVerbose = false;
  return std::unique_ptr<llvm::TargetMachine>(backEnd->createTargetMachine(
      triple, wanted.processor, wanted.features, options, llvm::Reloc::PIC_));
}

llvm::Error optimise(llvm::Module& module, llvm::TargetMachine& machine, bool hasHotLoops) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);

  // libdevice asks about the target through calls that the first pass answers.
  const StringRef reflect = machine.getTargetTriple().isNVPTX() ? "nvvm-reflect," : "";
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(
          passes, (reflect + kPasses + (hasHotLoops ? StringRef(kLoopPasses) : "")).str()))
    return error;
  passes.run(module, modules);
  return llvm::Error::success();
}

/// Keeps passes of the back ends from running.
class BackEndFilter : public llvm::OptPassGate {
 public:
  bool isEnabled() const override { return true; }

  bool shouldRunPass(StringRef pass, StringRef) const override {
    // LLVM 22's strength reduction takes sext(a + c) - sext(a) to be c even where the sum wraps,
    // and so computes wrong addresses. The lowering shares address registers itself.
    // Machine CSE would hoist what two rare branches share, such as the masks of single lanes, onto
    // the main path.
    // The host's scheduler takes quadratic time in long kernels.
    return pass != "slsr" && pass != "machine-cse" && pass != "machine-scheduler";
  }
};

/// Without a handler, LLVM ends the process on an error.
void collectErrors(const llvm::DiagnosticInfo* info, void* errors) {
  if (info->getSeverity() != llvm::DS_Error) return;
  llvm::raw_string_ostream out(*static_cast<std::string*>(errors));
  llvm::DiagnosticPrinterRawOStream printer(out);
  info->print(printer);
}

}  // namespace

llvm::Expected<std::string> generateCode(llvm::Module& module, const Machine& target,
                                         Output output) {
  std::string errors;
  module.getContext().setDiagnosticHandlerCallBack(collectErrors, &errors);

  const MachineDescription description = target.description();
  auto machine = createMachine(description);
  if (!machine) return machine.takeError();
  module.setTargetTriple((*machine)->getTargetTriple());
  module.setDataLayout((*machine)->createDataLayout());
  if (llvm::Error error = target.complete(module)) return error;
  if (llvm::Error error = optimise(module, **machine, description.hasHotLoops)) return error;

  SmallString<0> code;
  llvm::raw_svector_ostream out(code);
  if (output == Output::llvm) {
    module.print(out, nullptr);
  } else {
    const bool asText = output == Output::assembly || description.loadsAssembly;
    static BackEndFilter filter;
    module.getContext().setOptPassGate(filter);
    llvm::legacy::PassManager passes;
    (*machine)->addPassesToEmitFile(
        passes, out, nullptr,
        asText ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile);
    passes.run(module);
  }
  if (!errors.empty()) return llvm::createStringError(errors);
  return output == Output::llvm ? std::string(code) : target.finishCode(std::string(code));
}

}  // namespace mlir::kiln
