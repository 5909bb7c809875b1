// From a launch's arguments to its device and its code. When the code is cached, nothing here
// allocates or takes a lock.
#include <kiln/cache.h>
#include <kiln/kernel.h>
#include <kiln/settings.h>

#include "compiler/launch_needs.h"
#include "dsl/format.h"
#include "runtime/cache/code_cache.h"
#include "runtime/devices/stream_access.h"
#include "runtime/launch/hoisted_arguments.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/launch/replay.h"
#include "runtime/support/log.h"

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

/// Aligned code may have TMA read a descriptor's tensor, ahead of the program's writes.
bool suits_tma(std::span<const Argument> arguments, const Specialization& specialization) {
  const auto& [bases, extents, strides] = specialization.described;
  for (std::size_t i = 0; bases.any() && i < arguments.size(); ++i) {
    const std::uint64_t number = arguments[i].number.encode(u64);
    if ((extents[i] && number >= TensorMap::extent_limit) ||
        (strides[i] && number >= TensorMap::stride_limit))
      return false;
    for (std::size_t j = 0; bases[i] && j < arguments.size(); ++j) {
      if (specialization.written[j] &&
          (arguments[j].is_list || arguments[j].tensor->data() == arguments[i].tensor->data()))
        return false;
    }
  }
  return true;
}

}  // namespace

/// A process that may not compile takes a variant that assumes less, if it has one.
std::shared_ptr<const Executable> Kernel::State::load(const Variant& variant, Device device,
                                                      Location at) try {
  return Backend::of(device).load(recipe(variant, at));
} catch (const CacheMiss&) {
  Variant general = variant;
  general.indices.reset();
  for (const Alignment alignment : {Alignment::full, Alignment::pointers, Alignment::none}) {
    general.alignment = alignment;
    for (const Recipe& other : recipes(general, at)) {
      if (alignment >= variant.alignment && other.variant.indices >= variant.indices &&
          is_cached(describe(other)))
        return Backend::of(device).load(other);
    }
  }
  throw;
}

const std::shared_ptr<const Executable>& Kernel::State::executable(const Call& call, Device device,
                                                                   const LaunchOptions& options) {
  const Settings& defaults = settings();
  Specialization& specialization = specialize(call.bindings());
  const Alignment best =
      suits_tma(call.arguments(), specialization) ? Alignment::full : Alignment::none;
  const ExecutableKey key{device, options.num_warps.value_or(specialization.default_num_warps),
                          specialization.guard.choose(call.words(), call.grid(), best),
                          options.fuse_multiply_add.value_or(defaults.fuse_multiply_add),
                          defaults.line_info};
  const auto bindings = [&] {
    return std::vector<Binding>(call.bindings().begin(), call.bindings().end());
  };
  bool in_memory = true;
  const std::shared_ptr<const Executable>& found = specialization.executables.get(0, key, [&] {
    in_memory = false;
    return with_hoisted_arguments(
        load({bindings(), Backend::of(device).target(), key.choice.alignment, key.num_warps,
              key.fuse_multiply_add, key.line_info, key.choice.indices},
             device, call.grid().location),
        specialization.trace);
  });
  if (defaults.log == LogLevel::all && in_memory) [[unlikely]] {
    log_event("hit", 0, fmt::format("{}({})", definition.name, definition.describe(bindings())),
              "in memory");
  }
  return found;
}

void Kernel::launch(const Grid& grid, std::span<const Argument> arguments,
                    const LaunchOptions& options) const {
  const Call call(state().definition, grid, arguments);
  const Device device = call.device(options.stream);
  Backend& backend = Backend::of(device);
  call.check_grid(device, backend);
  if (grid.size[0] == 0 || grid.size[1] == 0 || grid.size[2] == 0) return;
  call.check_reach(device, backend, options.stream.has_value());

  const std::shared_ptr<const Executable>& executable = state().executable(call, device, options);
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
