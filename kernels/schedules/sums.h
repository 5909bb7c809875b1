// The gradients of broadcast inputs, which are sums. They are added in f32 (f64 for f64), without
// atomics, and in an order that is the same on every run.
//
// The formula's own kernel adds up along the outermost dimensions in a loop, or along any two
// within its tiles, and leaves a small tensor of partial sums. Two plain kernels finish them.
#pragma once

#include "kernels/schedules/schedule.h"

namespace kiln {

/// Runs a launch in which the outputs that are `summed` have strides of 0.
void run_with_sums(FormulaLaunch launch);

}  // namespace kiln
