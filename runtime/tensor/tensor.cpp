// Making tensors and views of them.
#include <kiln/allocator.h>
#include <kiln/settings.h>
#include <kiln/tensor.h>

#include "dsl/format.h"
#include "runtime/devices/cuda/gpus.h"
#include "runtime/devices/host/host_memory.h"
#include "runtime/devices/stream_access.h"
#include "runtime/tensor/tensor_access.h"
#include "runtime/tensor/tensor_transfer.h"

namespace kiln {
namespace {

using std::int64_t;

/// Far above any memory, and low enough that no arithmetic on sizes overflows.
constexpr int64_t max_elements = int64_t{1} << 56;

void check_shape(const Shape& shape) {
  int64_t product = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) refuse("shape", "the shape {} has a negative extent", shape.to_string());
    if (extent > max_elements / product)
      refuse("shape", "the shape {} is too large", shape.to_string());
    product *= std::max<int64_t>(extent, 1);
  }
}

Strides contiguous_strides(const Shape& shape) {
  check_shape(shape);
  Strides strides = shape;
  int64_t stride = 1;
  for (int dim = shape.rank(); dim-- > 0;) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

void check_strides(const Shape& shape, const Strides& strides) {
  check_shape(shape);
  bool valid = strides.rank() == shape.rank();
  for (int dim = 0; valid && dim < shape.rank(); ++dim) {
    valid = strides[dim] >= 0 && strides[dim] <= max_elements / std::max<int64_t>(shape[dim], 1);
  }
  if (!valid) {
    refuse("strides",
           "the shape {} needs {} strides that are neither negative nor too large, not {}",
           shape.to_string(), shape.rank(), strides.to_string());
  }
}

Device locate(const void* data) {
  if (data == nullptr) return default_device();
  if (const std::optional<Device> gpu = cuda::device_of_memory(data)) return *gpu;
  return device_of_host_memory();
}

}  // namespace

Tensor Tensor::empty(const Shape& shape, DType dtype, Device device) {
  return empty_strided(shape, contiguous_strides(shape), dtype, device);
}

Tensor Tensor::empty_strided(const Shape& shape, const Strides& strides, DType dtype,
                             Device device) {
  check_strides(shape, strides);
  if (TensorFactory* factory = TensorFactory::current(device))
    return factory->make(shape, strides, dtype);
  return TensorAccess::allocate(shape, strides, dtype, device);
}

Tensor TensorAccess::allocate(const Shape& shape, const Strides& strides, DType dtype,
                              Device device) {
  Tensor tensor(nullptr, shape, strides, dtype, device);
  std::shared_ptr<Allocator> source = allocator(device);
  const std::size_t bytes = tensor.span_bytes();
  if (bytes == 0) return tensor;

  Stream stream = Stream::current(device);
  if (const std::shared_ptr<Capture> capture = StreamAccess::capture(stream))
    stream = capture->outer;
  void* data = source->allocate(bytes, stream);
  if (data == nullptr) {
    fail<DeviceError>("{} is out of memory: a {} tensor of shape {} needs {} bytes",
                      device.to_string(), dtype, shape.to_string(), bytes);
  }
  tensor.data_ = static_cast<std::byte*>(data);
  tensor.owner_ = {data, [source = std::move(source), bytes, stream = std::move(stream)](
                             void* memory) { source->deallocate(memory, bytes, stream); }};
  return tensor;
}

Tensor Tensor::empty_like(const Tensor& other) {
  return empty(other.shape_, other.dtype_, other.device_);
}

Tensor Tensor::zeros(const Shape& shape, DType dtype, Device device) {
  Tensor tensor = empty(shape, dtype, device);
  if (tensor.numel() != 0) fill_contiguous(tensor, 0);
  return tensor;
}

Tensor Tensor::zeros_like(const Tensor& other) {
  return zeros(other.shape_, other.dtype_, other.device_);
}

Tensor Tensor::borrow(const void* data, const Shape& shape, DType dtype,
                      std::optional<Device> device) {
  return borrow(data, shape, contiguous_strides(shape), dtype, device);
}

Tensor Tensor::borrow(const void* data, const Shape& shape, const Strides& strides, DType dtype,
                      std::optional<Device> device) {
  check_strides(shape, strides);
  if (data == nullptr && shape.numel() != 0) {
    refuse("data", "Tensor::borrow: the pointer is null, but the shape is {}", shape.to_string());
  }
  if (reinterpret_cast<std::uintptr_t>(data) % static_cast<unsigned>(dtype.size()) != 0) {
    refuse("data", "Tensor::borrow: {} is not aligned to the {} bytes of {}", data, dtype.size(),
           dtype);
  }
  return {const_cast<void*>(data), shape, strides, dtype, device ? *device : locate(data)};
}

bool Tensor::is_contiguous() const {
  int64_t expected = 1;
  for (int dim = rank(); dim-- > 0;) {
    if (shape_[dim] != 1 && strides_[dim] != expected) return numel() == 0;
    expected *= shape_[dim];
  }
  return true;
}

std::size_t Tensor::span_bytes() const {
  if (numel() == 0) return 0;
  int64_t last = 0;
  for (int dim = 0; dim < rank(); ++dim) last += (shape_[dim] - 1) * strides_[dim];
  return static_cast<std::size_t>((last + 1) * dtype_.size());
}

int Tensor::dimension(int dim) const {
  if (dim < -rank() || dim >= rank())
    refuse("dim", "a tensor of shape {} has no dimension {}", shape_.to_string(), dim);
  return dim < 0 ? dim + rank() : dim;
}

Tensor Tensor::slice(int dim, int64_t start, int64_t stop, int64_t step) const {
  dim = dimension(dim);
  if (start < 0 || start > stop || stop > shape_[dim] || step < 1) {
    refuse(step < 1             ? "step"
           : stop > shape_[dim] ? "stop"
                                : "start",
           "slice: {} to {} in steps of {} does not lie in dimension {} of the shape {}", start,
           stop, step, dim, shape_.to_string());
  }
  Tensor view = *this;
  view.shape_[dim] = start == stop ? 0 : (stop - start - 1) / step + 1;
  if (view.shape_[dim] > 1) view.strides_[dim] *= step;
  if (view.numel() != 0) view.data_ += start * strides_[dim] * dtype_.size();
  return view;
}

void Tensor::expect_one_element() const {
  if (numel() != 1)
    refuse("", "item: the shape {} has {} elements, not one", shape_.to_string(), numel());
}

Tensor Tensor::select(int dim, int64_t index) const {
  const int64_t extent = size(dim);
  if (index < -extent || index >= extent) {
    refuse("index", "select: dimension {} of the shape {} has no index {}", dim, shape_.to_string(),
           index);
  }
  if (index < 0) index += extent;
  return slice(dim, index, index + 1).squeeze(dim);
}

Tensor Tensor::squeeze(std::optional<int> dim) const {
  if (dim && size(*dim) != 1)
    refuse("dim", "squeeze: dimension {} of the shape {} is not of size 1", *dim,
           shape_.to_string());
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  for (int axis = 0; axis < rank(); ++axis) {
    if (dim ? axis == dimension(*dim) : shape_[axis] == 1) continue;
    shape.push_back(shape_[axis]);
    strides.push_back(strides_[axis]);
  }
  return TensorAccess::view(*this, 0, shape, strides);
}

Tensor Tensor::unsqueeze(int dim) const {
  if (dim < -rank() - 1 || dim > rank()) {
    refuse("dim", "unsqueeze: for the shape {}, 'dim' must be from {} to {}, not {}",
           shape_.to_string(), -rank() - 1, rank(), dim);
  }
  if (dim < 0) dim += rank() + 1;
  std::vector<int64_t> shape(shape_.begin(), shape_.end());
  std::vector<int64_t> strides(strides_.begin(), strides_.end());
  strides.insert(strides.begin() + dim, dim == rank() ? 1 : shape_[dim] * strides_[dim]);
  shape.insert(shape.begin() + dim, 1);
  return TensorAccess::view(*this, 0, shape, strides);
}

Tensor Tensor::bitcast(DType dtype) const {
  if (dtype.size() != dtype_.size())
    refuse("dtype", "bitcast: {} has {} bits, but {} has {}", dtype_, dtype_.bits(), dtype,
           dtype.bits());
  if (dtype == boolean && dtype_ != boolean)
    refuse("dtype", "bitcast: a boolean must be 0 or 1, so use to(boolean)");
  return TensorAccess::with_dtype(*this, dtype);
}

Tensor Tensor::reshape(const Shape& shape) const {
  if (!is_contiguous()) {
    refuse("shape",
           "reshape: the strides {} of the shape {} are not contiguous; clone() the tensor first",
           strides_.to_string(), shape_.to_string());
  }
  Tensor view = *this;
  view.shape_ = shape;
  if (const auto open = std::ranges::find(shape, -1) - shape.begin(); open < shape.rank()) {
    int64_t& extent = view.shape_[static_cast<int>(open)];
    extent = 1;
    check_shape(view.shape_);
    extent = numel() / std::max<int64_t>(view.numel(), 1);
  }
  view.strides_ = contiguous_strides(view.shape_);
  if (view.numel() != numel()) {
    refuse("shape", "reshape: the shape {} has {} elements, so it cannot become {}",
           shape_.to_string(), numel(), shape.to_string());
  }
  return view;
}

Tensor Tensor::transpose(int dim0, int dim1) const {
  Tensor view = *this;
  std::swap(view.shape_[dimension(dim0)], view.shape_[dimension(dim1)]);
  std::swap(view.strides_[dimension(dim0)], view.strides_[dimension(dim1)]);
  return view;
}

Tensor Tensor::permute(const Shape& dims) const {
  Tensor view = *this;
  unsigned seen = 0;
  for (int i = 0; i < rank() && dims.rank() == rank(); ++i) {
    const int dim = dimension(static_cast<int>(std::clamp<int64_t>(dims[i], INT32_MIN, INT32_MAX)));
    view.shape_[i] = shape_[dim];
    view.strides_[i] = strides_[dim];
    seen |= 1U << dim;
  }
  if (std::popcount(seen) != rank() || dims.rank() != rank()) {
    refuse("dims", "permute: {} does not name each dimension of the shape {} once",
           dims.to_string(), shape_.to_string());
  }
  return view;
}

Tensor Tensor::broadcast_to(const Shape& shape) const {
  check_shape(shape);
  Tensor view = *this;
  view.shape_ = view.strides_ = shape;
  bool fits = shape.rank() >= rank();
  for (int dim = 0; fits && dim < shape.rank(); ++dim) {
    const int source_dim = dim - (shape.rank() - rank());
    const bool repeats = source_dim < 0 || shape_[source_dim] == 1;
    view.strides_[dim] = repeats ? 0 : strides_[source_dim];
    fits = repeats || shape_[source_dim] == shape[dim];
  }
  if (!fits)
    refuse("shape", "the shape {} does not broadcast to {}", shape_.to_string(), shape.to_string());
  return view;
}

}  // namespace kiln
