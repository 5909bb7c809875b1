// What each elementwise operation of a trace means.
#pragma once

#include <kiln/trace.h>

#include <span>

#include "runtime/devices/interpreter/tile.h"

namespace kiln::interpreter {

/// An operation that has a `TypeRule`, on operands of `dtype`.
void evaluate(Op op, DType dtype, std::span<const Lanes> operands, std::span<Lane> result);

}  // namespace kiln::interpreter
