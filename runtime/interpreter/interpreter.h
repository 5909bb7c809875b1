// The reference device. It evaluates a trace tile by tile, one program after another, checks every
// access, and shares no code with the compiler.
#pragma once

#include "runtime/backend.h"

namespace kiln {

Backend& interpreter_backend();

}  // namespace kiln
