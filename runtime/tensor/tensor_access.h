// The runtime's side of tensors.
#pragma once

#include <kiln/tensor.h>
#include <kiln/tensor_list.h>

namespace kiln {

inline std::uintptr_t address_of(const Tensor& tensor) {
  return reinterpret_cast<std::uintptr_t>(tensor.data());
}

struct TensorAccess {
  /// `Tensor::empty_strided` from the device's allocator, whatever factory there is. The strides
  /// are not checked.
  static Tensor allocate(const Shape& shape, const Strides& strides, DType dtype, Device device);

  /// A view that starts `offset` elements from the tensor's start. Nothing is checked.
  static Tensor view(const Tensor& tensor, std::int64_t offset, const Shape& shape,
                     const Strides& strides) {
    Tensor view = tensor;
    view.data_ += offset * tensor.dtype_.size();
    view.shape_ = shape;
    view.strides_ = strides;
    return view;
  }

  /// The new dtype must have the same size as the old one.
  static Tensor with_dtype(Tensor tensor, DType dtype) {
    tensor.dtype_ = dtype;
    return tensor;
  }

  static const auto& extents_of(const TensorList& list) { return list.contents_->extents; }
  /// Two tensors of the list that share bytes, in the order of their addresses.
  static std::optional<std::pair<std::size_t, std::size_t>> overlap_within(const TensorList& list);

  static Tensor owned_by(Tensor tensor, std::shared_ptr<void> owner) {
    tensor.owner_ = std::move(owner);
    return tensor;
  }
};

}  // namespace kiln
