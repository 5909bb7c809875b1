#include "kernels/ops/support.h"

#include <cctype>

namespace kiln::ops {

void Expect::floats(const char* role, const Tensor& tensor) const {
  if (!tensor.dtype().is_float() || tensor.dtype().is_fp8())
    fail(role, "must be f16, bf16, f32 or f64, but is " + std::string(tensor.dtype().name()));
}

void Expect::on_device_of(const Tensor& x, const char* role, const Tensor& tensor) const {
  if (tensor.device() != x.device())
    fail(role, "is on " + tensor.device().to_string() + ", but", "x",
         "is on " + x.device().to_string());
}

void Expect::beside(const Tensor& x, const char* role, const Tensor& tensor,
                    const Shape& shape) const {
  floats(role, tensor);
  on_device_of(x, role, tensor);
  if (tensor.shape() != shape)
    fail(role,
         "has the shape " + tensor.shape().to_string() + ", but must have " + shape.to_string());
}

int Expect::axis(const Tensor& x, int axis) const {
  const int rank = std::max(x.rank(), 1);
  if (axis < -rank || axis >= rank)
    fail("dim", "is " + std::to_string(axis) + ", but", "x",
         "has the shape " + x.shape().to_string() + ", and so no axis " + std::to_string(axis));
  return axis < 0 ? axis + rank : axis;
}

Tensor empty_in_layout(const Tensor& like) {
  const Shape& shape = like.shape();
  return like.is_contiguous()
             ? Tensor::empty_like(like)
             : Tensor::empty_strided(shape, dense_strides(shape, 0, order_of(shape, {&like})),
                                     like.dtype(), like.device());
}

Few<const Tensor*> tensors_of(const OperatorCall& call) {
  Few<const Tensor*> tensors;
  for (const Argument& argument : call.arguments) {
    if (argument.kind == Parameter::Kind::pointer) tensors.push_back(argument.tensor);
  }
  return tensors;
}

std::string subscripts_with_whole(const Shape& shape, int first, int end) {
  std::string letters = broadcast_subscripts({&shape, 1})[0];
  for (int dim = first; dim < std::min(end, shape.rank()); ++dim)
    letters[dim] = static_cast<char>(std::toupper(letters[dim]));
  return letters;
}

}  // namespace kiln::ops
