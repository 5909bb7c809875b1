// The compiler is a separate library, opened the first time that it is needed.
#pragma once

#include <string>

#include "compiler/interface.h"
#include "dsl/private_api.h"
#include "runtime/devices/backend.h"

namespace kiln {

/// The directory that libkiln was loaded from.
KILN_PRIVATE_API std::string library_directory();
KILN_PRIVATE_API std::string compiler_library_path();

/// Throws if the library is missing or comes from another build.
KILN_PRIVATE_API const CompilerInterface& compiler_library();

/// Throws the compiler's error, if it has one.
CompileResult run_compiler(const Recipe& recipe, CompileRequest::Output output);

}  // namespace kiln
