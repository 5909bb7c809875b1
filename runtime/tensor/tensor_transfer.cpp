#include "runtime/tensor/tensor_transfer.h"

#include <cstring>

#include "dsl/format.h"
#include "runtime/devices/host/float_environment.h"
#include "runtime/devices/stream_access.h"

namespace kiln {
namespace {

using Bytes = std::vector<std::byte>;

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

}  // namespace

std::uint64_t encode_checked(Number value, DType dtype) {
  if (!value.fits(dtype))
    refuse("value", "the value {} does not fit in {}", value.to_string(), dtype);
  return value.encode(dtype);
}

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

void fill_contiguous(const Tensor& tensor, std::uint64_t bits) {
  submit(tensor.device(), {tensor}, [tensor, bits](CUstream_st* stream) {
    Backend::of(tensor.device())
        .fill(tensor.data(), bits, tensor.dtype().size(), tensor.numel(), stream);
  });
}

void copy_contiguous(const Tensor& to, const Tensor& from) {
  submit(to.device(), {to, from}, [to, from](CUstream_st* stream) {
    Backend::of(to.device())
        .copy(to.data(), from.data(), to.span_bytes(), /*on_device=*/true, stream);
  });
}

void copy_through_host(const Tensor& to, const Tensor& from) {
  Bytes staged(to.span_bytes());
  download(from, staged.data());
  copy_with_host(to.device(), to.data(), staged.data(), staged.size());
}

}  // namespace kiln
