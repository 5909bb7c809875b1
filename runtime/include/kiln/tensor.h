#pragma once

#include <kiln/device.h>
#include <kiln/dtype.h>
#include <kiln/number.h>
#include <kiln/shape.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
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
  /// Uniform from 0 to below 1, and standard normal. The numbers depend only on the seed and on
  /// each element's place in row-major order.
  static Tensor rand(const Shape& shape, DType dtype, std::int64_t seed,
                     Device device = default_device());
  static Tensor randn(const Shape& shape, DType dtype, std::int64_t seed,
                      Device device = default_device());
  /// 0, 1, ... before `stop`; or `start`, `start + step`, ... before `stop`.
  static Tensor arange(Number stop, DType dtype = i64, Device device = default_device());
  static Tensor arange(Number start, Number stop, Number step, DType dtype,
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
  /// A view of one index of `dim`, without that dimension. A negative index counts from the end.
  Tensor select(int dim, std::int64_t index) const;
  /// A view without `dim`, whose size must be 1; or without all dimensions of that size.
  Tensor squeeze(std::optional<int> dim = std::nullopt) const;
  /// A view with a new dimension of size 1, which is `dim` of the result.
  Tensor unsqueeze(int dim) const;
  /// A view of the same bits as another dtype of the same size.
  Tensor bitcast(DType dtype) const;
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
  /// A contiguous copy, cast to `dtype`.
  Tensor to(DType dtype) const;
  /// This tensor if it is contiguous, and otherwise a copy that is.
  Tensor contiguous() const { return is_contiguous() ? *this : clone(); }

  /// The one element of a tensor that has only one, cast to `T`. Waits for the current stream.
  template <class T = double>
  T item() const {
    expect_one_element();
    return to_vector<T>()[0];
  }
  /// The elements, dtype, shape and device. Of a large tensor it fetches and shows only the
  /// corners.
  std::string to_string() const;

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
  void expect_one_element() const;

  std::byte* data_;
  DType dtype_;
  Device device_;
  Shape shape_;
  Strides strides_;
  std::shared_ptr<void> owner_;
};

/// It is a template so that a program's own is preferred. <kiln/format.h> has the same for fmt.
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const Tensor& tensor) {
  return out << tensor.to_string();
}

/// Whether some byte belongs to both. Also true for the rare strides that would take long to tell.
bool may_overlap(const Tensor& a, const Tensor& b);

}  // namespace kiln
