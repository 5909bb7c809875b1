#pragma once

#include "kernels/schedules/matmul/kernel.h"

namespace kiln::ops {

/// Describes a product whose arguments have been checked and whose outputs exist.
struct MatmulLaunch {
  const Formula& epilogue;
  /// These are all of the formula's arguments. Only those that are not tensors are read.
  std::span<const Argument> arguments;
  Precision precision;
  /// The operands are matrices, whose batch dimensions broadcast to those of `rest`.
  Tensor a;
  Tensor b;
  /// The formula's further inputs and its outputs, all of [batch..., M, N].
  std::vector<Tensor> rest;

  void run() &&;
};

}  // namespace kiln::ops
