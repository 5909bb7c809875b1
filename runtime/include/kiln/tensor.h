/// @file
/// Tensors, which are strided views of memory on a device.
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

#pragma GCC visibility push(default)
namespace kiln {

struct [[gnu::visibility("hidden")]] TensorAccess;

/// A strided view of memory on a device. Copies and views share that memory. It is freed with the
/// last of them, unless it was borrowed.
///
/// Work goes to the current stream. A negative dimension counts from the end.
///
///     Tensor x = Tensor::randn({4, 8}, bf16, /*seed=*/0);
///     Tensor column = x.select(1, 0);
///     std::vector<float> values = column.to_vector<float>();
class Tensor {
 public:
  /// Allocates an uninitialised, contiguous tensor.
  static Tensor empty(const Shape& shape, DType dtype, Device device = default_device());
  /// Allocates an uninitialised tensor with these strides.
  static Tensor empty_strided(const Shape& shape, const Strides& strides, DType dtype,
                              Device device = default_device());
  /// Allocates an uninitialised tensor with the shape, dtype and device of `other`. It is
  /// contiguous, whatever the strides of `other`.
  static Tensor empty_like(const Tensor& other);
  /// Returns a contiguous tensor of zeros.
  static Tensor zeros(const Shape& shape, DType dtype, Device device = default_device());
  /// Returns contiguous zeros with the shape, dtype and device of `other`.
  static Tensor zeros_like(const Tensor& other);
  /// Returns a contiguous tensor that is filled with `value`.
  static Tensor full(const Shape& shape, Number value, DType dtype,
                     Device device = default_device());
  ///@{
  /// Returns random numbers: uniform in [0, 1) for `rand`, and standard normal for `randn`. They
  /// depend only on the seed and on each element's row-major index.
  static Tensor rand(const Shape& shape, DType dtype, std::int64_t seed,
                     Device device = default_device());
  static Tensor randn(const Shape& shape, DType dtype, std::int64_t seed,
                      Device device = default_device());
  ///@}
  /// Returns 0, 1, ... up to but not including `stop`.
  static Tensor arange(Number stop, DType dtype = i64, Device device = default_device());
  /// Returns `start`, `start + step`, ... up to but not including `stop`.
  static Tensor arange(Number start, Number stop, Number step, DType dtype,
                       Device device = default_device());

  ///@{
  /// Copies `values` into a one-dimensional tensor. They are rounded to a float dtype, and must fit
  /// an integer one.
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
  ///@}

  ///@{
  /// Views your own memory, with no copy, allocation or wait. Without strides, the view is
  /// contiguous. Without a device, Kiln asks the CUDA driver where the memory is.
  static Tensor borrow(const void* data, const Shape& shape, DType dtype,
                       std::optional<Device> device = std::nullopt);
  static Tensor borrow(const void* data, const Shape& shape, const Strides& strides, DType dtype,
                       std::optional<Device> device = std::nullopt);
  ///@}

  /// Returns the address of the first element.
  void* data() const { return data_; }
  /// Returns the element type.
  DType dtype() const { return dtype_; }
  /// Returns the device that holds the memory.
  Device device() const { return device_; }
  /// Returns the size of each dimension.
  const Shape& shape() const { return shape_; }
  /// Returns the strides, which count elements and are never negative.
  const Strides& strides() const { return strides_; }
  /// Returns the number of dimensions.
  int rank() const { return shape_.rank(); }
  /// Returns the number of elements.
  std::int64_t numel() const { return shape_.numel(); }
  ///@{
  /// Returns the size or the stride of one dimension.
  std::int64_t size(int dim) const { return shape_[dimension(dim)]; }
  std::int64_t stride(int dim) const { return strides_[dimension(dim)]; }
  ///@}
  /// Returns whether the elements lie in row-major order with no gaps.
  bool is_contiguous() const;
  /// Returns the number of bytes from the first element to the end of the last.
  std::size_t span_bytes() const;

  /// Returns a view of the indices `start, start + step, ...` before `stop` along `dim`.
  Tensor slice(int dim, std::int64_t start, std::int64_t stop, std::int64_t step = 1) const;
  /// Returns a view of one index of `dim`, without that dimension. A negative index counts from the
  /// end.
  Tensor select(int dim, std::int64_t index) const;
  /// Returns a view without `dim`, whose size must be 1. By default it drops all dimensions of size
  /// 1.
  Tensor squeeze(std::optional<int> dim = std::nullopt) const;
  /// Returns a view with a new dimension of size 1 at `dim`.
  Tensor unsqueeze(int dim) const;
  /// Returns a view of the same bits as another dtype of the same size.
  Tensor bitcast(DType dtype) const;
  /// Returns a view in another shape, in which one extent may be -1. Throws `ArgumentError` unless
  /// the tensor is contiguous.
  Tensor reshape(const Shape& shape) const;
  /// Returns a view with two dimensions swapped.
  Tensor transpose(int dim0, int dim1) const;
  /// Returns a view whose dimension `i` is dimension `dims[i]` of this tensor.
  Tensor permute(const Shape& dims) const;
  /// Returns a view that is broadcast to `shape` by NumPy's rules.
  Tensor broadcast_to(const Shape& shape) const;

  /// Sets every element to `value`.
  void fill(Number value) const;
  /// Overwrites this tensor with one of the same shape and dtype, from any device. The two may
  /// overlap.
  void copy_from(const Tensor& source) const;
  /// Overwrites this tensor with `source`, broadcast and cast, and returns this tensor. Both must
  /// be on one device, and may have any strides.
  Tensor assign(const Tensor& source) const;
  /// Returns a contiguous copy on `device`.
  Tensor to(Device device) const;
  /// Returns a contiguous copy on the same device.
  Tensor clone() const { return to(device_); }
  /// Returns a contiguous copy that is cast to `dtype`.
  Tensor to(DType dtype) const;
  /// Returns this tensor if it is contiguous, and otherwise a contiguous copy.
  Tensor contiguous() const { return is_contiguous() ? *this : clone(); }

  /// Returns the only element, cast to `T`, and waits for the current stream. Throws unless there
  /// is exactly one element.
  template <class T = double>
  T item() const {
    expect_one_element();
    return to_vector<T>()[0];
  }
  /// Formats the elements, dtype, shape and device. For a large tensor it fetches and shows only
  /// the corners.
  std::string to_string() const;

  /// Returns the elements in row-major order, cast to `T`, and waits for the current stream.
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

/// Writes `tensor.to_string()`. It is a template so that your own overload is preferred. format.h
/// does the same for fmt.
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const Tensor& tensor) {
  return out << tensor.to_string();
}

/// Returns whether the tensors share a byte. It also returns true for the rare strides that would
/// take too long to decide.
bool may_overlap(const Tensor& a, const Tensor& b);

}  // namespace kiln
#pragma GCC visibility pop
