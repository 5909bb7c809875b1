// An operator that is a formula on views of its tensors. Its backwards of every order are those of
// the formula, on the same views.
#pragma once

#include "kernels/ops/support.h"

namespace kiln::ops {

/// How the formula sees one of the operator's tensors.
struct View {
  /// If this is set, the formula sees the same elements in this shape, which may split dimensions
  /// and add some of extent 1.
  std::optional<Shape> shape = std::nullopt;
  /// If this is set, the last dimension is split to give the formula two tensors.
  std::optional<Split> pair = std::nullopt;
  bool is_unused = false;
};

/// Describes one call. It refers to the tensors in `further`.
struct Adapter {
  std::vector<Tensor> run(const OperatorCall& call) const;
  /// See `Operator::reached`.
  std::uint64_t reached(const OperatorCall& call) const;
  /// See `Operator::reads`.
  std::uint64_t reads(const OperatorCall& call) const;

  Expect expect;
  const Formula& formula;
  /// There is a view for each of the operator's tensors, and for each of its outputs.
  Few<View> inputs = {View{}};
  Few<View> outputs = {View{}};
  /// The formula's remaining arguments. Tensors among them get no gradient.
  Few<Argument> further = {};
  std::optional<Shape> over = std::nullopt;

  /// The shape and the dtype of each output; or nothing, to leave them to the formula.
  std::optional<Shape> result_shape = std::nullopt;
  std::optional<DType> result_dtype = std::nullopt;
  /// If this is true, a result has the layout of the first tensor, and a gradient has the layout of
  /// the tensor that it belongs to. Otherwise they are contiguous.
  bool keeps_layout = false;
};

/// Gives an operator its `run`, `reached` and `reads`. `adapt` checks the operator's own arguments.
Operator adapted(Operator described,
                 const std::function<Adapter(std::span<const Argument>)>& adapt);

/// The view of the pairs in `x`. Throws unless it has some, and `split` is a `Split`.
View pairs_in(const Expect& expect, const Tensor& x, const Argument& split);

/// Returns a view of the tensor in a shape that is as `View::shape` describes.
Tensor refined(const Tensor& tensor, const Shape& shape);

}  // namespace kiln::ops
