// What the forward, the gradients and the operators of a product share.
#pragma once

#include <kiln/fusion.h>

#include "kernels/ops/support.h"

namespace kiln::ops {

/// The epilogues of a product that names none.
extern const Elementwise plain_epilogue;
extern const Elementwise bias_epilogue;

/// Holds the operands of a product, checked and viewed as matrices.
struct Factors {
  Factors(const Product& product, const Tensor& left, const Tensor& right);

  /// These take a tensor with the shape of an operand or of the result, and return a view that adds
  /// the dimensions that a vector lacks.
  Tensor as_a(const Tensor& like_left) const;
  Tensor as_b(const Tensor& like_right) const;
  Tensor as_result(Tensor like_result) const;

  /// The epilogue's call on a product that is never stored.
  FormulaPlan plan(const Formula& epilogue, std::span<const Argument> arguments,
                   const FormulaOptions& options = {}) const;

  Expect expect;
  bool is_linear;
  bool a_is_vector;
  bool b_is_vector;
  Tensor a;
  Tensor b;
  /// This is the shape of the result.
  Shape shape;
};

}  // namespace kiln::ops
