#pragma once

#include <kiln/device.h>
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

}  // namespace kiln
