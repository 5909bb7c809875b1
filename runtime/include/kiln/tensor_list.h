#pragma once

#include <kiln/tensor.h>

#include <vector>

namespace kiln {

/// Tensors that are passed together, for one `PtrList` parameter. It keeps them alive.
///
/// Making one writes a table of their addresses to the device, on the current stream, so keep it
/// for as long as the tensors stay the same.
class TensorList {
 public:
  /// They are on one device and of one dtype, and contiguous. There is at least one.
  explicit TensorList(std::vector<Tensor> tensors);

  const std::vector<Tensor>& tensors() const { return *tensors_; }
  /// What a launch passes: the table, seen as having the tensors' dtype.
  const Tensor& table() const { return table_; }

 private:
  std::shared_ptr<const std::vector<Tensor>> tensors_;
  Tensor table_;
};

}  // namespace kiln
