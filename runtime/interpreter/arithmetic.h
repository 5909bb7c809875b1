// What each elementwise operation of a trace means.
#pragma once

#include <kiln/trace.h>

#include <cstdint>
#include <span>

namespace kiln::interpreter {

/// One element: the bits of its dtype, zero-extended.
using Lane = std::uint64_t;
using Lanes = std::span<const Lane>;

/// An operation that has a `TypeRule`, on operands of `dtype`.
void evaluate(Op op, DType dtype, std::span<const Lanes> operands, std::span<Lane> result);

}  // namespace kiln::interpreter
