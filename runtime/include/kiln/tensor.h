#pragma once

#include <kiln/device.h>
#include <kiln/dtype.h>
#include <kiln/number.h>
#include <kiln/shape.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <vector>

namespace kiln {

/// A strided view of memory on a device. Copies and views share that memory, which is freed with
/// the last of them unless it was borrowed. Work is given to the current stream.
class Tensor {
 public:
  /// Uninitialised.
  static Tensor empty(const Shape& shape, DType dtype, Device device = default_device());
  static Tensor empty_strided(const Shape& shape, const Strides& strides, DType dtype,
                              Device device = default_device());
  /// Contiguous, whatever the strides of `other`.
  static Tensor empty_like(const Tensor& other);
  static Tensor zeros(const Shape& shape, DType dtype, Device device = default_device());
  static Tensor zeros_like(const Tensor& other);
  static Tensor full(const Shape& shape, Number value, DType dtype,
                     Device device = default_device());

  /// One dimension of `values`. They are rounded to a float dtype, and must fit an integer one.
  template <class T>
  static Tensor from(const std::vector<T>& values, DType dtype = dtype_of<T>(),
                     Device device = default_device()) {
    if constexpr (std::is_same_v<T, bool>) {
      return from(std::vector<std::uint8_t>(values.begin(), values.end()), dtype, device);
    } else {
      return from_host(values.data(), values.size(), dtype_of<T>(), dtype, device);
    }
  }
  static Tensor from(std::initializer_list<Number> values, DType dtype,
                     Device device = default_device());

  /// Views your own memory, with no copy, allocation or wait. Without a device, the CUDA driver is
  /// asked where the memory is.
  static Tensor borrow(const void* data, const Shape& shape, DType dtype,
                       std::optional<Device> device = std::nullopt);
  static Tensor borrow(const void* data, const Shape& shape, const Strides& strides, DType dtype,
                       std::optional<Device> device = std::nullopt);

  /// The address of the first element.
  void* data() const { return data_; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  int rank() const { return shape_.rank(); }
  std::int64_t numel() const { return shape_.numel(); }
  /// Here and below, a negative dimension counts from the end.
  std::int64_t size(int dim) const { return shape_[dimension(dim)]; }
  std::int64_t stride(int dim) const { return strides_[dimension(dim)]; }
  /// Whether the elements lie in row-major order with no gaps.
  bool is_contiguous() const;
  /// The bytes from the first element to the end of the last.
  std::size_t span_bytes() const;

  /// A view of the elements `start, start + step, ...` before `stop` along `dim`.
  Tensor slice(int dim, std::int64_t start, std::int64_t stop, std::int64_t step = 1) const;
  /// A view of a contiguous tensor in another shape. One extent may be -1.
  Tensor reshape(const Shape& shape) const;
  /// A view with two dimensions swapped.
  Tensor transpose(int dim0, int dim1) const;
  /// A view whose dimension `i` is `dims[i]` of this one.
  Tensor permute(const Shape& dims) const;
  /// A view that repeats this one to fill `shape`, by NumPy's rules.
  Tensor broadcast_to(const Shape& shape) const;

  /// Sets every element.
  void fill(Number value) const;
  /// Overwrites it with a tensor of its shape and dtype, from any device. The two may overlap.
  void copy_from(const Tensor& source) const;
  /// Overwrites a view of any strides with `source`, broadcast and cast, and returns that view.
  /// Both must be on one device.
  Tensor assign(const Tensor& source) const;
  /// A contiguous copy on `device`.
  Tensor to(Device device) const;
  Tensor clone() const { return to(device_); }

  /// The elements in row-major order, cast to `T`. Waits for the current stream.
  template <class T>
  std::vector<T> to_vector() const {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    std::vector<Stored> values(static_cast<std::size_t>(numel()));
    to_host(values.data(), dtype_of<T>());
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

 private:
  friend struct TensorAccess;

  Tensor(void* data, const Shape& shape, const Strides& strides, DType dtype, Device device)
      : data_(static_cast<std::byte*>(data)),
        dtype_(dtype),
        device_(device),
        shape_(shape),
        strides_(strides) {}

  static Tensor from_host(const void* values, std::size_t count, DType from, DType to,
                          Device device);
  void to_host(void* values, DType dtype) const;
  int dimension(int dim) const;

  std::byte* data_;
  DType dtype_;
  Device device_;
  Shape shape_;
  Strides strides_;
  std::shared_ptr<void> owner_;
};

/// Whether some byte belongs to both. Also true for the rare strides that would take long to tell.
bool may_overlap(const Tensor& a, const Tensor& b);

}  // namespace kiln
