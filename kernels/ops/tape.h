// Derivatives of any order for an operator that has its own kernels only for the first.
//
// The operator is written once more, as formulas and sums on whole tensors, and those calls are
// recorded. A formula's backward is a formula, and a sum is the backward of a broadcast, so the
// sweep back over the record is recorded in the same way, and can be swept in turn.
#pragma once

#include "kernels/ops/support.h"

namespace kiln::ops {

class Tape;

/// A tensor of floats on a tape.
struct Taped {
  const Tensor& tensor() const;

  Tape* tape;
  std::size_t id;
};

Taped operator+(Taped a, Taped b);
Taped operator-(Taped a, Taped b);
Taped operator*(Taped a, Taped b);

namespace taped {

/// `x * factor + offset`.
Taped scale(Taped x, double factor, double offset = 0);
/// `x * weight`, but 0 wherever the weight is, whatever `x` is there.
Taped weigh(Taped x, Taped weight);
Taped exp(Taped x);
Taped log(Taped x);
Taped rsqrt(Taped x);
/// Adds up what a tensor of `shape` would be broadcast along.
Taped sum_to(Taped x, const Shape& shape);
/// Of a view that has the same elements in row-major order.
Taped reshape(Taped x, const Shape& shape);
/// Of matrices, whose batch dimensions broadcast.
Taped matmul(Taped a, Taped b);
Taped transpose(Taped matrix);
/// `inputs` take the places of the tensors among `arguments`.
std::vector<Taped> call(const Formula& formula, const std::vector<Taped>& inputs,
                        const std::vector<Argument>& arguments);
Taped log_softmax(Taped x, int axis);
/// A tensor that gets no gradient, on the tape of `beside`.
Taped constant(Taped beside, const Tensor& tensor);
/// The same in its own dtype.
Taped unconverted(Taped beside, const Tensor& tensor);

}  // namespace taped

/// Takes an operator's tensors, of which those that are absent or not floats are left empty.
using Composition = std::function<std::vector<Taped>(std::span<const std::optional<Taped>>)>;

/// How many tensor parameters and outputs the operator itself has.
struct Arity {
  std::size_t tensors = 1;
  std::size_t outputs = 1;
};

/// The results of a call of one of its backwards.
std::vector<Tensor> differentiate(const Composition& composition, Arity arity,
                                  const OperatorCall& call);

}  // namespace kiln::ops
