// Operators that are a formula on views of tensors which hold two of its arguments or results in
// their last dimension. Their backwards of every order are those of the formula, on such views.
#pragma once

#include "kernels/ops/support.h"

namespace kiln::ops {

struct PairedFormula {
  /// The arguments are the tensors, a `Split`, and then the formula's other arguments.
  std::vector<Tensor> operator()(const OperatorCall& call) const;

  const char* name;
  const Formula* formula;
  /// Which of the operator's tensors are pairs. The first is one.
  std::vector<bool> inputs;
  /// Whether the result is a pair, which is then like the first tensor.
  bool gives_pair;
};

}  // namespace kiln::ops
