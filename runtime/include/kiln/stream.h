/// @file
/// Streams and events, which order the work on a device.
#pragma once

#include <kiln/device.h>

#include <memory>
#include <optional>

/// The type that `cudaStream_t` and `CUstream` point to.
struct CUstream_st;

#pragma GCC visibility push(default)
namespace kiln {

struct [[gnu::visibility("hidden")]] Capture;
class Event;
struct [[gnu::visibility("hidden")]] StreamAccess;

/// A queue of work on one device. Copies refer to the same stream. On `cpu` and `interpreter`, work
/// is done before its call returns.
///
///     const Stream side = Stream::create();
///     const StreamGuard guard(side);
///     Tensor y = ops::relu(x);    // This is allocated and computed on `side`.
///     other.wait(side.record());  // The stream `other` waits for it.
class Stream {
 public:
  /// Borrows a CUDA stream, which must outlive this object and the tensors allocated on it. CUDA's
  /// default streams belong to whichever GPU the arguments of a launch are on.
  Stream(CUstream_st* handle);

  /// Creates a stream. Like one from `cudaStreamCreate`, it synchronises with the default stream.
  static Stream create(Device device = default_device());
  /// Returns the stream of this thread's innermost `StreamGuard` for `device`, or else the default
  /// stream.
  static Stream current(Device device = default_device());

  /// Returns the device that runs the stream's work.
  Device device() const;
  /// Returns the `cudaStream_t`, which is null on the host.
  CUstream_st* handle() const { return handle_; }

  /// Blocks until the stream's work so far is done.
  void synchronize() const;
  /// Records an event that marks the stream's work so far.
  Event record() const;
  /// Makes the stream's later work wait for the work that `event` marks.
  void wait(const Event& event) const;

 private:
  friend struct StreamAccess;

  Stream(Device device, CUstream_st* handle, std::shared_ptr<CUstream_st> owner = nullptr)
      : device_(device), handle_(handle), owner_(std::move(owner)) {}

  std::optional<Device> device_;
  CUstream_st* handle_;
  std::shared_ptr<CUstream_st> owner_;
  std::weak_ptr<Capture> capture_;
};

/// A point in a stream's work. `Stream::record` makes one.
class Event {
 public:
  /// Blocks until the stream has reached the event.
  void synchronize() const;

 private:
  friend class Stream;

  Event(Device device, std::shared_ptr<void> handle)
      : device_(device), handle_(std::move(handle)) {}

  Device device_;
  std::shared_ptr<void> handle_;
};

/// A guard that sets this thread's current stream. In its scope, launches, allocations and copies
/// on the stream's device use that stream.
class StreamGuard {
 public:
  ///@{
  /// The stream is current from construction to destruction. The guard cannot be copied.
  explicit StreamGuard(Stream stream);
  ~StreamGuard();
  StreamGuard(const StreamGuard&) = delete;
  StreamGuard& operator=(const StreamGuard&) = delete;
  ///@}

 private:
  friend struct StreamAccess;

  Stream stream_;
  const StreamGuard* outer_;
};

}  // namespace kiln
#pragma GCC visibility pop
