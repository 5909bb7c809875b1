#pragma once

#include <kiln/device.h>

#include <memory>
#include <optional>

/// What `cudaStream_t` and `CUstream` point to.
struct CUstream_st;

namespace kiln {

struct Capture;
class Event;

/// A queue of work on one device. On `cpu` and `interpreter`, work is done before its call returns.
/// Copies refer to the same stream.
class Stream {
 public:
  /// Borrows a CUDA stream, which must outlive this and the tensors allocated on it. CUDA's default
  /// streams belong to whichever GPU the arguments of a launch are on.
  Stream(CUstream_st* handle);

  /// A new stream. Like one from `cudaStreamCreate`, it stays in order with the default stream.
  static Stream create(Device device = default_device());
  /// The stream of this thread's innermost `StreamGuard` for `device`, or else the default stream.
  static Stream current(Device device = default_device());

  Device device() const;
  /// The `cudaStream_t`; null on the host.
  CUstream_st* handle() const { return handle_; }

  /// Waits for the work that it has been given.
  void synchronize() const;
  /// Marks the work that it has been given so far.
  Event record() const;
  /// Holds back its later work until the work that `event` marks is done.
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

/// A point in a stream's work; see `Stream::record`.
class Event {
 public:
  /// Waits until the stream has reached it.
  void synchronize() const;

 private:
  friend class Stream;

  Event(Device device, std::shared_ptr<void> handle)
      : device_(device), handle_(std::move(handle)) {}

  Device device_;
  std::shared_ptr<void> handle_;
};

/// In its scope, this thread's launches, allocations and copies on the stream's device use it.
class StreamGuard {
 public:
  explicit StreamGuard(Stream stream);
  ~StreamGuard();
  StreamGuard(const StreamGuard&) = delete;
  StreamGuard& operator=(const StreamGuard&) = delete;

 private:
  friend struct StreamAccess;

  Stream stream_;
  const StreamGuard* outer_;
};

}  // namespace kiln
