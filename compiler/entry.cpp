#include "compiler/interface.h"
#include "compiler/pipeline.h"
#include "compiler/targets/host_loader.h"

extern "C" [[gnu::visibility("default")]] const kiln::CompilerInterface* kiln_compiler_interface() {
  static const kiln::CompilerInterface interface{kiln::compiler_build_id, mlir::kiln::compile,
                                                 mlir::kiln::loadHostCode};
  return &interface;
}
