#include <kiln/stream.h>

#include "dsl/format.h"
#include "runtime/devices/cuda/gpus.h"
#include "runtime/devices/stream_access.h"

namespace kiln {
namespace {

thread_local const StreamGuard* innermost_guard = nullptr;

}  // namespace

Stream::Stream(CUstream_st* handle) : device_(cuda::device_of_stream(handle)), handle_(handle) {}

Stream Stream::create(Device device) {
  const auto owner = Backend::of(device).create_stream(/*follows_default=*/true);
  return {device, owner.get(), owner};
}

Stream Stream::current(Device device) {
  const Stream* guarded = StreamAccess::guarded(device);
  if (guarded == nullptr) return {device, nullptr};
  Stream stream = *guarded;
  stream.device_ = device;
  return stream;
}

Device Stream::device() const { return device_ ? *device_ : cuda::current_device(); }

void Stream::synchronize() const {
  if (StreamAccess::capture(*this)) fail("a stream cannot be waited for while it records a graph");
  Backend::of(device()).synchronize_stream(handle_);
}

Event Stream::record() const { return {device(), Backend::of(device()).record_event(handle_)}; }

void Stream::wait(const Event& event) const {
  if (!device().is_gpu() || !event.device_.is_gpu()) return event.synchronize();
  Backend::of(device()).wait_event(handle_, event.handle_.get());
}

void Event::synchronize() const { Backend::of(device_).synchronize_event(handle_.get()); }

StreamGuard::StreamGuard(Stream stream)
    : stream_(std::move(stream)), outer_(std::exchange(innermost_guard, this)) {}

StreamGuard::~StreamGuard() { innermost_guard = outer_; }

const Stream* StreamAccess::guarded(std::optional<Device> device) {
  for (const StreamGuard* guard = innermost_guard; guard != nullptr; guard = guard->outer_) {
    const std::optional<Device>& stream_device = guard->stream_.device_;
    if (!device || (stream_device ? stream_device == device : device->is_gpu()))
      return &guard->stream_;
  }
  return nullptr;
}

Stream StreamAccess::recording(Device device, const std::shared_ptr<Capture>& capture) {
  // A capture that follows the default stream would be broken by any thread's use of that.
  const auto owner = Backend::of(device).create_stream(/*follows_default=*/false);
  Stream stream(device, owner.get(), owner);
  stream.capture_ = capture;
  return stream;
}

void submit(Device device, std::initializer_list<Tensor> tensors,
            const std::function<void(CUstream_st*)>& work) {
  const Stream stream = Stream::current(device);
  const std::shared_ptr<Capture> capture = StreamAccess::capture(stream);
  if (capture) capture->tensors.insert(capture->tensors.end(), tensors);
  if (capture && !device.is_gpu()) {
    capture->steps.emplace_back([work] { work(nullptr); });
  } else {
    work(stream.handle());
  }
}

}  // namespace kiln
