/// @file
/// Hooks that let a program or a framework supply the memory of tensors.
#pragma once

#include <kiln/device.h>
#include <kiln/dtype.h>
#include <kiln/shape.h>
#include <kiln/stream.h>

#include <cstddef>
#include <memory>

#pragma GCC visibility push(default)
namespace kiln {

/// The source of the memory of a device's tensors. Kiln calls it from any thread.
///
/// Both calls are stream-ordered. Memory must be ready for the work that is given to `stream` after
/// `allocate`. It may be reused once the work given to `stream` before `deallocate` is done.
class Allocator {
 public:
  /// Allows destruction through a pointer to this base.
  virtual ~Allocator() = default;

  /// Returns `bytes` of memory, which is never 0. Align it to 16 bytes for speed. On failure, throw
  /// or return null.
  virtual void* allocate(std::size_t bytes, const Stream& stream) = 0;
  /// Takes back memory that `allocate` returned.
  virtual void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept = 0;
};

/// Returns the allocator that new tensors on `device` use.
std::shared_ptr<Allocator> allocator(Device device);

/// Replaces the allocator of `device`. Null restores Kiln's own. A tensor always returns its memory
/// to the allocator that it came from.
void set_allocator(Device device, std::shared_ptr<Allocator> allocator);

class Tensor;

/// A guard that makes this thread's new tensors on one device, in place of the allocator. A
/// framework derives from it so that Kiln's results are tensors that the framework made itself.
class TensorFactory {
 public:
  ///@{
  /// The factory is in use from construction to destruction. It cannot be copied.
  explicit TensorFactory(Device device);
  virtual ~TensorFactory();
  TensorFactory(const TensorFactory&) = delete;
  TensorFactory& operator=(const TensorFactory&) = delete;
  ///@}

  /// Returns this thread's innermost factory if that is for `device`, and otherwise null.
  static TensorFactory* current(Device device);

  /// Allocates memory for this layout, and returns a tensor that borrows it. The memory must stay
  /// valid until the factory is destroyed.
  virtual Tensor make(const Shape& shape, const Strides& strides, DType dtype) = 0;

 private:
  Device device_;
  TensorFactory* outer_;
};

}  // namespace kiln
#pragma GCC visibility pop
