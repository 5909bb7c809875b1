#pragma once

#include <kiln/tensor.h>

#include <vector>

namespace kiln {

/// Tensors that are passed together, to a formula or for a `PtrList` parameter. It keeps them
/// alive.
///
/// Making one writes a table of their addresses to the device, on the current stream, so keep it
/// for as long as the tensors stay the same.
class TensorList {
 public:
  /// They are on one device and of one dtype, and contiguous. There is at least one.
  explicit TensorList(std::vector<Tensor> tensors);

  const std::vector<Tensor>& tensors() const { return contents_->tensors; }
  std::size_t size() const { return tensors().size(); }
  const Tensor& operator[](std::size_t index) const { return tensors().at(index); }
  /// The elements of all of the tensors.
  std::int64_t numel() const { return contents_->numel; }
  /// What a launch passes: the table, seen as having the tensors' dtype.
  const Tensor& table() const { return table_; }

 private:
  friend struct TensorAccess;

  /// The bytes of a tensor that has any.
  struct Extent {
    std::uintptr_t begin;
    std::uintptr_t end;
    std::size_t index;
  };
  struct Contents {
    explicit Contents(std::vector<Tensor> given);

    std::vector<Tensor> tensors;
    std::int64_t numel = 0;
    /// In the order of their addresses.
    std::vector<Extent> extents;
  };

  std::shared_ptr<const Contents> contents_;
  Tensor table_;
};

}  // namespace kiln
