/// @file
/// Lists of tensors that one launch works on together.
#pragma once

#include <kiln/tensor.h>

#include <vector>

#pragma GCC visibility push(default)
namespace kiln {

/// Tensors that are passed together, to a formula or for a `PtrList` parameter. The list keeps them
/// alive.
///
/// Making a list writes a table of their addresses to the device, on the current stream. So reuse
/// the list for as long as the tensors stay the same.
///
///     const TensorList weights(weight_tensors), grads(grad_tensors);
///     ops::sgd.into(weights)(weights, grads, 0.01);
class TensorList {
 public:
  /// Takes at least one tensor. All must be contiguous, and have one device and one dtype.
  explicit TensorList(std::vector<Tensor> tensors);

  /// Returns the tensors in the order in which they were given.
  const std::vector<Tensor>& tensors() const { return contents_->tensors; }
  /// Returns the number of tensors.
  std::size_t size() const { return tensors().size(); }
  /// Returns one tensor. Throws `std::out_of_range` unless `index` is below `size()`.
  const Tensor& operator[](std::size_t index) const { return tensors().at(index); }
  /// Returns the total number of elements in all tensors.
  std::int64_t numel() const { return contents_->numel; }
  /// Returns the table that a launch passes, viewed as having the tensors' dtype.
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
#pragma GCC visibility pop
