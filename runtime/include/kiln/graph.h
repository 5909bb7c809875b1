#pragma once

#include <kiln/device.h>
#include <kiln/stream.h>

#include <functional>
#include <memory>

namespace kiln {

/// Launches that are recorded once and replayed as a unit; on a GPU, a CUDA graph.
///
/// Launches on a stream that you capture yourself, with `cudaStreamBeginCapture`, work too.
class Graph {
 public:
  /// Calls `work` and records, without running, what it gives to this thread's current stream. The
  /// graph keeps the tensors that it uses alive, those that `work` allocates included.
  static Graph capture(const std::function<void()>& work, Device device = default_device());

  /// Runs the work on the current stream, or on `stream`.
  void replay() const;
  void replay(const Stream& stream) const;

 private:
  explicit Graph(std::shared_ptr<const Capture> capture) : capture_(std::move(capture)) {}

  std::shared_ptr<const Capture> capture_;
};

}  // namespace kiln
