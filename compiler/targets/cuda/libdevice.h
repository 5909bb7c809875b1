#pragma once

#include "llvm/Support/Error.h"

namespace llvm {
class Module;
}

namespace mlir::kiln {

/// Defines the `__nv_` functions that the module declares, from the embedded copy of NVIDIA's
/// maths library.
llvm::Error linkLibdevice(llvm::Module& module);

}  // namespace mlir::kiln
