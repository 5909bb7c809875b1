#include <kiln/graph.h>

#include "dsl/format.h"
#include "runtime/devices/stream_access.h"

namespace kiln {

Graph Graph::capture(const std::function<void()>& work, Device device) {
  const auto recording = std::make_shared<Capture>(Capture{Stream::current(device)});
  if (StreamAccess::capture(recording->outer)) fail("Graph::capture: captures do not nest");

  const Stream stream = StreamAccess::recording(device, recording);
  const StreamGuard guard(stream);
  recording->native = Backend::of(device).capture(stream.handle(), work);
  // The graph may replay on any stream, so what it allocated must be ready for all of them.
  recording->outer.synchronize();
  // Copies of `stream` that `work` kept refer to `recording`, which ends here.
  return Graph(std::make_shared<const Capture>(std::move(*recording)));
}

void Graph::replay() const { replay(Stream::current(capture_->outer.device())); }

void Graph::replay(const Stream& stream) const {
  const Device device = capture_->outer.device();
  if (stream.device() != device) {
    refuse("stream", "Graph::replay: the graph is for {}, but the stream is on {}",
           device.to_string(), stream.device().to_string());
  }
  if (StreamAccess::capture(stream))
    refuse("stream", "Graph::replay: the stream is recording another graph");
  if (capture_->native) capture_->native(stream.handle());
  for (const std::function<void()>& step : capture_->steps) step();
}

}  // namespace kiln
