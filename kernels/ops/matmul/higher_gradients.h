#pragma once

#include "kernels/ops/matmul/product.h"

namespace kiln::ops {

/// Computes the outputs of an operator's backward of any order, in f32 or f64. An output that is
/// absent or not wanted is left empty. `tensors` are all of the call's tensors, of which the
/// forward takes `num_forward_tensors`.
std::vector<std::optional<Tensor>> higher_gradients(const Product& product, const Formula& epilogue,
                                                    std::span<const Argument> further,
                                                    std::span<const Tensor* const> tensors,
                                                    std::size_t num_forward_tensors,
                                                    const OperatorCall& call);

}  // namespace kiln::ops
