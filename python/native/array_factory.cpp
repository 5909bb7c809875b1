#include "python/native/array_factory.h"

#include "runtime/devices/cuda/gpus.h"

namespace kiln::python {

bool has_layout(const Tensor& tensor, const Shape& shape, const Strides& strides, DType dtype) {
  return tensor.dtype() == dtype && tensor.shape() == shape && tensor.strides() == strides;
}

Tensor ArrayFactory::make(const Shape& shape, const Strides& strides, DType dtype) {
  return lock_.holding([&] {
    const Object array = allocate(shape, strides, dtype);
    return made_.emplace_back(Array::view(array.get(), framework_)).tensor;
  });
}

Object ArrayFactory::allocate(const Shape& shape, const Strides& strides, DType dtype) const {
  const Tensor& like = leader_.tensor;
  if (!framework_.empty_on_gpu.is_none() && dtype == like.dtype() && like.device().is_gpu() &&
      like.device() == cuda::current_device()) {
    static PyObject* const name = PyUnicode_InternFromString("dtype");
    return framework_.empty_on_gpu(to_tuple(shape, from_integer).get(),
                                   to_tuple(strides, from_integer).get(),
                                   Object(PyObject_GetAttr(leader_.object.get(), name)).get());
  }
  if (!framework_.empty_like.is_none() && has_layout(like, shape, strides, dtype) &&
      like.is_contiguous() && shape.numel() != 0)
    return framework_.empty_like(leader_.object.get());
  return framework_.empty(leader_.object.get(), to_tuple(shape, from_integer).get(),
                          to_tuple(strides, from_integer).get(), from_text(dtype.name()).get());
}

Object take_array(Arrays& made, const Tensor& result, const std::string& function) {
  for (Array& array : made) {
    if (array.object.get() != nullptr && array.tensor.data() == result.data() &&
        has_layout(array.tensor, result.shape(), result.strides(), result.dtype()))
      return std::move(array.object);
  }
  throw KernelError(function,
                    function + ": an operator must return new tensors, not views or its arguments");
}

}  // namespace kiln::python
