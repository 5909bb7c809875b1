// The reference device. It evaluates a trace tile by tile, one program after another, checks every
// access, and shares no code with the compiler.
#pragma once

#include "runtime/devices/backend.h"
#include "runtime/devices/interpreter/nan_tracker.h"

namespace kiln {
namespace interpreter {

/// The launch's tensors are on the host.
void run(const Trace& trace, const Launch& launch, NanTracker* nans = nullptr);

}  // namespace interpreter

Backend& interpreter_backend();

}  // namespace kiln
