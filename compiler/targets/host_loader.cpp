#include "compiler/targets/host_loader.h"

#include <mutex>

#include "dsl/host_maths.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h"

namespace mlir::kiln {
namespace {

namespace orc = llvm::orc;

/// ORC's linker alone: the objects are compiled already, and call nothing but libm, libc, SLEEF and
/// the special functions of `host_function`.
class Loader {
 public:
  static llvm::Expected<std::unique_ptr<Loader>> create(const std::string& directory) {
    auto process = orc::SelfExecutorProcessControl::Create();
    if (!process) return process.takeError();
    auto libm = orc::DynamicLibrarySearchGenerator::Load("libm.so.6", /*GlobalPrefix=*/'\0');
    if (!libm) return libm.takeError();
    auto sleef = orc::DynamicLibrarySearchGenerator::Load((directory + "/libkiln_sleef.so").c_str(),
                                                          /*GlobalPrefix=*/'\0');
    if (!sleef) return sleef.takeError();
    auto loader = std::make_unique<Loader>(std::move(*process), std::move(*libm));
    loader->libm_.addGenerator(std::move(*sleef));
    return loader;
  }

  Loader(std::unique_ptr<orc::ExecutorProcessControl> process,
         std::unique_ptr<orc::DefinitionGenerator> libm)
      : session_(std::move(process)),
        linker_(session_),
        libm_(session_.createBareJITDylib("libm")) {
    libm_.addGenerator(std::move(libm));
    using ::kiln::Op;
    orc::SymbolMap special;
    for (const Op op : {Op::lgamma, Op::tgamma, Op::erfinv, Op::erfcx, Op::normcdf, Op::normcdfinv,
                        Op::cyl_bessel_i0, Op::cyl_bessel_i1}) {
      special[session_.intern(::kiln::info(op).name)] = {
          orc::ExecutorAddr::fromPtr(::kiln::host_function(op)), llvm::JITSymbolFlags::Exported};
    }
    llvm::cantFail(libm_.define(orc::absoluteSymbols(std::move(special))));
  }

  llvm::Expected<::kiln::HostKernel> load(llvm::StringRef object, llvm::StringRef symbol) {
    // A library each, because the variants of a kernel share its symbol.
    orc::JITDylib& library = session_.createBareJITDylib(std::to_string(count_++));
    library.addToLinkOrder(libm_);
    if (llvm::Error error = linker_.add(library, llvm::MemoryBuffer::getMemBufferCopy(object))) {
      return error;
    }
    auto found = session_.lookup({&library}, symbol);
    if (!found) return found.takeError();
    return found->getAddress().toPtr<::kiln::HostKernel>();
  }

 private:
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer linker_;
  orc::JITDylib& libm_;
  size_t count_ = 0;
};

llvm::Expected<::kiln::HostKernel> load(llvm::StringRef object, llvm::StringRef symbol,
                                        const std::string& directory) {
  static std::mutex mutex;
  static Loader* loader = nullptr;  // Never destroyed: kernels may run while the process exits.
  const std::scoped_lock lock(mutex);
  if (loader == nullptr) {
    auto created = Loader::create(directory);
    if (!created) return created.takeError();
    loader = created->release();
  }
  return loader->load(object, symbol);
}

}  // namespace

::kiln::HostKernel loadHostCode(std::string_view object, const std::string& symbol,
                                const std::string& directory, std::string& error) noexcept {
  auto kernel = load(object, symbol, directory);
  if (kernel) return *kernel;
  error = llvm::toString(kernel.takeError());
  return nullptr;
}

}  // namespace mlir::kiln
