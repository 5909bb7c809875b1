// Reverse-mode differentiation of elementwise code, inside the trace that holds it.
//
// Two things set it apart from the textbook's sweep.
//
// A gradient carries the conditions under which it exists. `where(x > 0, sqrt(x), 0)` does not give
// its square root a gradient of 0 for x = -1, which times that root's NaN would be NaN; it gives it
// a gradient "where x > 0", and the choice is made last.
//
// Factors are multiplied from the input's side, and a call of a formula is differentiated by itself
// before the gradient that arrives is applied. In `x * f(x)` a huge `x` thus meets the slope of `f`
// once that has become 0, and does not overflow on the way there.
#pragma once

#include <kiln/value.h>

#include <span>
#include <vector>

namespace kiln {

/// Traces the gradient of each input, given that of each output. The outputs are computed from the
/// inputs by the nodes from number `begin` on in the current region.
std::vector<Value> trace_gradients(std::size_t begin, std::span<const Value> inputs,
                                   std::span<const Value> outputs,
                                   std::span<const Value> output_gradients, Location at);

}  // namespace kiln
