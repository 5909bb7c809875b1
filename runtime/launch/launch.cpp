// From a launch's arguments to its device and its stream. When the code is cached, nothing here
// allocates or takes a lock.
#include <kiln/kernel.h>
#include <kiln/settings.h>

#include "runtime/devices/stream_access.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/launch/replay.h"

namespace kiln {
namespace {

/// Keeps a launch's tensors alive with the graph. On the host, it records the launch too.
void record(Capture& capture, Device device, const std::shared_ptr<const Executable>& executable,
            const Launch& launch) {
  std::vector<std::optional<Tensor>> tensors;
  for (const Argument& argument : launch.arguments) {
    tensors.push_back(argument.tensor != nullptr ? std::optional(*argument.tensor) : std::nullopt);
    if (argument.tensor != nullptr) capture.tensors.push_back(*argument.tensor);
  }
  if (device.is_gpu()) return executable->launch(launch);
  capture.steps.emplace_back([executable, tensors, grid = launch.grid,
                              words = std::vector(launch.words.begin(), launch.words.end())] {
    const std::vector<Argument> arguments(tensors.begin(), tensors.end());
    executable->launch({grid, words, arguments, nullptr, false});
  });
}

}  // namespace

void Kernel::launch(const Grid& grid, std::span<const Argument> arguments,
                    const LaunchOptions& options) const {
  const Call call(state().definition, grid, arguments);
  const Device device = call.device(options.stream);
  Backend& backend = Backend::of(device);
  call.check_grid(device, backend);
  if (grid.size[0] == 0 || grid.size[1] == 0 || grid.size[2] == 0) return;
  call.check_reach(device, backend, options.stream.has_value());

  const auto* const code = state().code_for_launch(call, device, options);
  if (code == nullptr) return;
  const std::shared_ptr<const Executable>& executable = *code;
  const Stream* stream = options.stream ? &*options.stream : StreamAccess::guarded(device);
  const Launch launch{grid, call.words(), arguments, stream != nullptr ? stream->handle() : nullptr,
                      options.pdl.value_or(settings().pdl)};
  if (const auto capture = stream != nullptr ? StreamAccess::capture(*stream) : nullptr) {
    return record(*capture, device, executable, launch);
  }
  if (!settings().debug.empty() && is_debugged(name()) && device != Device::meta()) [[unlikely]] {
    return launch_with_replay(*state().specialize(call.bindings()).trace, *executable, launch,
                              device, stream != nullptr ? *stream : Stream::current(device));
  }
  executable->launch(launch);
}

}  // namespace kiln
