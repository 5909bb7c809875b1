#pragma once

#include "runtime/devices/backend.h"

namespace kiln {

/// The same executable, whose launches first compute the further arguments that its code takes; see
/// dsl/trace/launch/hoisting.h.
std::shared_ptr<const Executable> with_hoisted_arguments(
    std::shared_ptr<const Executable> executable, const std::shared_ptr<const Trace>& trace);

}  // namespace kiln
