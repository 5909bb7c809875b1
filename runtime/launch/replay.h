// KILN_DEBUG: a kernel's launches are run on the interpreter too, from copies of their arguments.
#pragma once

#include <kiln/kernel.h>

#include "runtime/devices/backend.h"

namespace kiln {

/// Whether the settings name this kernel, or the formula that it belongs to.
bool is_debugged(const std::string& name);

/// Makes the launch, and reports on standard error what its replay finds. If the replay accesses
/// memory outside a tensor, that error is thrown and the launch is not made.
void launch_with_replay(const Trace& trace, const Executable& executable, const Launch& launch,
                        Device device, const Stream& stream);

}  // namespace kiln
