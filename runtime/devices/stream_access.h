// The runtime's side of streams and graph capture.
#pragma once

#include <kiln/stream.h>
#include <kiln/tensor.h>

#include <functional>
#include <vector>

#include "runtime/devices/backend.h"

namespace kiln {

/// A graph, while it is recorded and afterwards.
struct Capture {
  /// The stream that was current before. Tensors are allocated on it, outside the graph.
  Stream outer;
  std::vector<Tensor> tensors = {};
  /// On a GPU the driver records the work, and `native` replays it. On the host it is `steps`.
  Replay native = nullptr;
  std::vector<std::function<void()>> steps = {};
};

struct StreamAccess {
  /// Returns the stream of this thread's innermost guard that applies to `device`, or null if there
  /// is none. Without a device, any guard applies.
  static const Stream* guarded(std::optional<Device> device);

  /// Returns nothing for one of CUDA's default streams.
  static std::optional<Device> own_device(const Stream& stream) { return stream.device_; }
  /// Whether a copy keeps the stream alive.
  static bool is_owned(const Stream& stream) { return stream.owner_ != nullptr; }
  static std::shared_ptr<Capture> capture(const Stream& stream) { return stream.capture_.lock(); }
  /// Borrows a stream whose device is known, without asking the driver.
  static Stream borrow(Device device, CUstream_st* handle) { return {device, handle}; }
  static Stream recording(Device device, const std::shared_ptr<Capture>& capture);
};

/// Gives `work` on `tensors` to the current stream, or to the graph that it is recording.
void submit(Device device, std::initializer_list<Tensor> tensors,
            const std::function<void(CUstream_st*)>& work);

}  // namespace kiln
