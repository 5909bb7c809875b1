// Reverse-mode differentiation of a formula, inside the trace that holds it. A backward is made of
// the same operations as a forward, so it can be differentiated in turn.
//
// Three things set it apart from the textbook's sweep.
//
// A gradient carries the conditions under which it exists. `where(x > 0, sqrt(x), 0)` does not give
// its square root a gradient of 0 for x = -1, which times that root's NaN would be NaN; it gives it
// a gradient "where x > 0", and the choice is made last. One that nothing reaches is absent.
//
// Broadcasts are implicit: a value that varies per row is used by values that vary per element. So
// a gradient carries a span too, and is summed when it reaches a value of a longer one. A reduction
// does the reverse, and hands its gradient to each element.
//
// Factors are applied from the output's side, as in PyTorch, so nothing overflows that does not
// overflow there. A bounded slope is the exception, and joins the factor before it. In `x * f(x)` a
// huge `x` thus meets the slope of `f` once that has become 0.
#pragma once

#include <kiln/value.h>

#include <span>
#include <vector>

namespace kiln {

/// Traces the gradient of each input, given that of each output. The outputs are computed from the
/// inputs by the nodes from number `begin` on in the current region. An input may be undefined, and
/// its gradient then is too.
std::vector<Value> trace_gradients(std::size_t begin, std::span<const Value> inputs,
                                   std::span<const Value> outputs,
                                   std::span<const Value> output_gradients, Location at);

}  // namespace kiln
