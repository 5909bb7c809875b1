// Moving a tensor's contents. None of it compiles a kernel.
#include <kiln/tensor.h>

#include <cstring>

#include "dsl/format.h"
#include "runtime/devices/host/float_environment.h"
#include "runtime/devices/stream_access.h"

namespace kiln {
namespace {

using Bytes = std::vector<std::byte>;

std::uint64_t encode_checked(Number value, DType dtype) {
  if (!value.fits(dtype))
    refuse("value", "the value {} does not fit in {}", value.to_string(), dtype);
  return value.encode(dtype);
}

template <class Encode>
void convert(const void* source, DType from, void* destination, DType to, std::size_t count,
             Encode encode) {
  const DefaultFloatEnvironment environment;
  const std::size_t from_size = from.size();
  const std::size_t to_size = to.size();
  for (std::size_t i = 0; i < count; ++i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, static_cast<const std::byte*>(source) + i * from_size, from_size);
    bits = encode(Number::decode(bits, from), to);
    std::memcpy(static_cast<std::byte*>(destination) + i * to_size, &bits, to_size);
  }
}

void copy_with_host(Device device, void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  const Stream stream = Stream::current(device);
  if (StreamAccess::capture(stream))
    fail("a tensor cannot be copied to or from the host while a graph is captured");
  Backend::of(device).copy(to, from, bytes, /*on_device=*/false, stream.handle());
}

/// Appends, in row-major order, the elements under `first` from dimension `dim` on.
void gather(const Tensor& tensor, int dim, const std::byte* first, std::byte*& out) {
  const std::ptrdiff_t size = tensor.dtype().size();
  if (dim == tensor.rank()) {
    out = std::copy_n(first, size, out);
    return;
  }
  for (std::int64_t i = 0; i < tensor.shape()[dim]; ++i) {
    gather(tensor, dim + 1, first + i * tensor.strides()[dim] * size, out);
  }
}

/// Copies the elements, in row-major order, to the host.
void download(const Tensor& tensor, void* out) {
  if (tensor.is_contiguous())
    return copy_with_host(tensor.device(), out, tensor.data(), tensor.span_bytes());
  Bytes span(tensor.span_bytes());
  copy_with_host(tensor.device(), span.data(), tensor.data(), span.size());
  auto* next = static_cast<std::byte*>(out);
  gather(tensor, 0, span.data(), next);
}

void require_contiguous(const Tensor& tensor, std::string_view function) {
  if (tensor.is_contiguous()) return;
  refuse("", "{}: the tensor must be contiguous, but its shape {} has the strides {}", function,
         tensor.shape().to_string(), tensor.strides().to_string());
}

}  // namespace

Tensor Tensor::from_host(const void* values, std::size_t count, DType from, DType to,
                         Device device) {
  Tensor tensor = empty({count}, to, device);
  Bytes converted;
  if (from != to) {
    converted.resize(tensor.span_bytes());
    convert(values, from, converted.data(), to, count, encode_checked);
  }
  copy_with_host(device, tensor.data_, from == to ? values : converted.data(), tensor.span_bytes());
  return tensor;
}

Tensor Tensor::from(std::initializer_list<Number> values, DType dtype, Device device) {
  const std::size_t size = dtype.size();
  Bytes bytes(values.size() * size);
  for (std::byte* next = bytes.data(); const Number value : values) {
    const std::uint64_t bits = encode_checked(value, dtype);
    next = std::copy_n(reinterpret_cast<const std::byte*>(&bits), size, next);
  }
  return from_host(bytes.data(), values.size(), dtype, dtype, device);
}

void Tensor::to_host(void* values, DType dtype) const {
  if (dtype == dtype_) return download(*this, values);
  Bytes bytes(static_cast<std::size_t>(numel() * dtype_.size()));
  download(*this, bytes.data());
  convert(bytes.data(), dtype_, values, dtype, numel(), std::mem_fn(&Number::encode));
}

void Tensor::fill(Number value) const {
  require_contiguous(*this, "fill");
  const std::uint64_t bits = encode_checked(value, dtype_);
  if (numel() == 0) return;
  submit(device_, {*this}, [tensor = *this, bits](CUstream_st* stream) {
    Backend::of(tensor.device_)
        .fill(tensor.data_, bits, tensor.dtype_.size(), tensor.numel(), stream);
  });
}

void Tensor::copy_from(const Tensor& source) const {
  require_contiguous(*this, "copy_from");
  if (source.shape_ != shape_ || source.dtype_ != dtype_) {
    refuse("source", "copy_from: the source is {} {}, but the destination {} {}", source.dtype_,
           source.shape_.to_string(), dtype_, shape_.to_string());
  }
  if (numel() == 0) return;
  const bool overlaps =
      source.data_ < data_ + span_bytes() && data_ < source.data_ + source.span_bytes();
  if (source.device_ == device_ && source.is_contiguous() && !overlaps) {
    submit(device_, {*this, source}, [to = *this, source](CUstream_st* stream) {
      Backend::of(to.device_)
          .copy(to.data_, source.data_, to.span_bytes(), /*on_device=*/true, stream);
    });
    return;
  }
  Bytes staged(span_bytes());
  download(source, staged.data());
  copy_with_host(device_, data_, staged.data(), staged.size());
}

Tensor Tensor::to(Device device) const {
  Tensor copy = empty(shape_, dtype_, device);
  copy.copy_from(*this);
  return copy;
}

}  // namespace kiln
