#pragma once

#include <cstdint>

#include "compiler/interface.h"

namespace kiln {

/// Runs the threads of one program as fibers of this thread, each in turn up to its next barrier.
/// Sets the functions and the shared memory of `program`.
void run_on_fibers(HostKernel kernel, const std::uint64_t* arguments, HostProgram& program,
                   std::uint32_t num_threads);

}  // namespace kiln
