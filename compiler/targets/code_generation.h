#pragma once

#include <string>

#include "compiler/interface.h"
#include "llvm/Support/Error.h"

namespace llvm {
class Module;
}

namespace mlir::kiln {

class Machine;

/// Optimises LLVM IR and gives it, or the target's code for it, as `output` says.
llvm::Expected<std::string> generateCode(llvm::Module& module, const Machine& target,
                                         ::kiln::CompileRequest::Output output);

}  // namespace mlir::kiln
