// The gradients of broadcast inputs, which are sums. They are added in f32 (f64 for f64), without
// atomics, and in an order that is the same on every run.
//
// The formula's own kernel adds up what it can, in a loop or within its tiles, and leaves a tensor
// of partial sums. The formula `kiln.sum` finishes them.
#pragma once

#include "kernels/schedules/schedule.h"

namespace kiln {

/// Runs an elementwise launch in which the outputs that are `summed` have strides of 0.
void run_with_sums(const FormulaLaunch& launch);

/// A dimension of the partial sums, which are dense. Its stride is that of the gradient.
struct Extent {
  std::int64_t size;
  std::int64_t stride;
};

Tensor make_partial_sums(std::int64_t count, const Tensor& gradient);
/// `extents` are innermost first.
void finish_sums(const Tensor& partial, std::span<const Extent> extents, const Tensor& gradient);

/// On the `cpu` device, how many programs share that many rows which add to one sum. Each leaves
/// partial sums, so it takes at least 16 rows. The number does not depend on the threads.
std::int64_t slices_for_cpu(std::int64_t rows);

}  // namespace kiln
