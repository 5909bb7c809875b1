#pragma once

#include "compiler/interface.h"

namespace mlir::kiln {

/// See `CompilerInterface::load_host_code`.
::kiln::HostKernel loadHostCode(std::string_view object, const std::string& symbol,
                                const std::string& directory, std::string& error) noexcept;

}  // namespace mlir::kiln
