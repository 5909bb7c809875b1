/// @file
/// Capture and replay of launches, as CUDA graphs on a GPU.
#pragma once

#include <kiln/device.h>
#include <kiln/stream.h>

#include <functional>
#include <memory>

#pragma GCC visibility push(default)
namespace kiln {

/// Launches that are captured once and replayed as a unit. On a GPU it is a CUDA graph.
///
///     const Graph graph = Graph::capture([&] { ops::relu_(x); });
///     graph.replay();
///
/// Launches also work on a stream that you capture yourself with `cudaStreamBeginCapture`.
class Graph {
 public:
  /// Calls `work`, and captures what it gives to this thread's current stream without running it.
  /// The graph keeps the tensors that it uses alive, including those that `work` allocates. Throws
  /// if captures are nested.
  static Graph capture(const std::function<void()>& work, Device device = default_device());

  ///@{
  /// Runs the captured work on the current stream, or on `stream`. Throws if that stream is on
  /// another device or is capturing a `Graph`.
  void replay() const;
  void replay(const Stream& stream) const;
  ///@}

 private:
  explicit Graph(std::shared_ptr<const Capture> capture) : capture_(std::move(capture)) {}

  std::shared_ptr<const Capture> capture_;
};

}  // namespace kiln
#pragma GCC visibility pop
