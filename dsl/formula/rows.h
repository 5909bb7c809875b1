#pragma once

#include "dsl/trace/checker.h"

namespace kiln {

/// Traces the reduction `op` over each `span` elements.
Value reduce_span(Op op, const Operand& x, std::int64_t span);

}  // namespace kiln
