#pragma once

#include "kernels/ops/matmul/product.h"

namespace kiln::ops {

/// The outputs of an operator's backward of any order, in f32 or f64; nothing for one that is
/// absent or not wanted. `tensors` are all of the call's, and the operator itself has `num_own` of
/// them.
std::vector<std::optional<Tensor>> higher_gradients(const Product& product, const Formula& epilogue,
                                                    std::span<const Argument> further,
                                                    std::span<const Tensor* const> tensors,
                                                    std::size_t num_own, const OperatorCall& call);

}  // namespace kiln::ops
