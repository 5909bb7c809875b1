#pragma once

#include "kernels/schedules/matmul/kernel.h"

namespace kiln::ops {

/// A product that is checked, and has its outputs.
struct MatmulLaunch {
  const Formula& epilogue;
  /// All of the formula's. Only those that are not tensors are read.
  std::span<const Argument> arguments;
  Precision precision;
  /// Matrices, whose batch dimensions broadcast to those of the rest.
  Tensor a;
  Tensor b;
  /// The formula's further inputs and its outputs, all of [batch..., M, N].
  std::vector<Tensor> rest;

  void run() &&;
};

}  // namespace kiln::ops
