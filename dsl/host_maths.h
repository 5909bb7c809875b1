// Maths functions on the host, for the interpreter and the emulator.
#pragma once

#include <kiln/operations.h>

namespace kiln {

using HostFunction = double (*)(double);

/// What computes a real operation of one operand. It is safe to call from many threads.
HostFunction host_function(Op op);

}  // namespace kiln
