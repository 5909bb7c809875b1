#pragma once

#include "compiler/interface.h"

namespace mlir {
class DialectRegistry;
}

namespace mlir::kiln {

void registerDialects(DialectRegistry& registry);
/// Makes each pass of the pipeline known by name, for `kiln-opt`.
void registerPasses();

/// Takes a trace as far as the request says.
::kiln::CompileResult compile(const ::kiln::CompileRequest& request) noexcept;

}  // namespace mlir::kiln
