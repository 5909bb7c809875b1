#pragma once

#include <kiln/device.h>
#include <kiln/dtype.h>
#include <kiln/shape.h>
#include <kiln/stream.h>

#include <cstddef>
#include <memory>

namespace kiln {

/// Where a device's tensors get their memory. It is called from any thread.
///
/// Both calls are stream-ordered: memory must be ready for the work given to `stream` after
/// `allocate`, and may be reused once the work given to it before `deallocate` is done.
class Allocator {
 public:
  virtual ~Allocator() = default;

  /// `bytes` is not 0. Return memory aligned to 16 bytes, for speed; throw or return null on
  /// failure.
  virtual void* allocate(std::size_t bytes, const Stream& stream) = 0;
  virtual void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept = 0;
};

std::shared_ptr<Allocator> allocator(Device device);

/// Null restores Kiln's own. A tensor returns its memory to the allocator that it came from.
void set_allocator(Device device, std::shared_ptr<Allocator> allocator);

class Tensor;

/// In its scope, it makes this thread's new tensors on its device, in place of the allocator.
/// With it, a framework's calls give tensors that the framework has made for itself.
class TensorFactory {
 public:
  explicit TensorFactory(Device device);
  virtual ~TensorFactory();
  TensorFactory(const TensorFactory&) = delete;
  TensorFactory& operator=(const TensorFactory&) = delete;

  /// The innermost one of this thread, if it is for `device`; otherwise null.
  static TensorFactory* current(Device device);

  /// A tensor that borrows such memory, which is kept for as long as the factory lives.
  virtual Tensor make(const Shape& shape, const Strides& strides, DType dtype) = 0;

 private:
  Device device_;
  TensorFactory* outer_;
};

}  // namespace kiln
