#include "compiler/targets/cuda/libdevice.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Transforms/IPO/Internalize.h"

asm(R"(
  .pushsection .rodata
  .balign 4
kiln_libdevice_begin:
  .incbin ")" KILN_LIBDEVICE R"("
kiln_libdevice_end:
  .popsection
)");
extern "C" [[gnu::visibility("hidden")]] const char kiln_libdevice_begin[], kiln_libdevice_end[];

namespace mlir::kiln {

llvm::Error linkLibdevice(llvm::Module& module) {
  const auto isNeeded = [](const llvm::Function& f) { return f.getName().starts_with("__nv_"); };
  if (llvm::none_of(module, isNeeded)) return llvm::Error::success();

  const llvm::StringRef bitcode(kiln_libdevice_begin, kiln_libdevice_end - kiln_libdevice_begin);
  auto library = llvm::getLazyBitcodeModule({bitcode, "libdevice"}, module.getContext());
  if (!library) return library.takeError();
  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());

  const auto hideLinked = [](llvm::Module& linked, const llvm::StringSet<>& names) {
    llvm::internalizeModule(
        linked, [&](const llvm::GlobalValue& value) { return !names.contains(value.getName()); });
  };
  if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded,
                                hideLinked)) {
    return llvm::createStringError("libdevice could not be linked");
  }
  return llvm::Error::success();
}

}  // namespace mlir::kiln
