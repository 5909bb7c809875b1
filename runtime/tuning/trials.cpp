// A trial is timed as a graph of many launches, so that the host's part does not count. Each launch
// follows the copies that restore its inputs; those are timed alone too, and subtracted.
#include "runtime/tuning/trials.h"

#include <kiln/graph.h>

#include <algorithm>

#include "runtime/devices/device_failure.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/support/log.h"
#include "runtime/tensor/scratch.h"

namespace kiln {
namespace {

constexpr int iterations = 5;
constexpr int max_launches = 128;
/// Long enough that the cost of starting a graph and waiting for it is small.
constexpr double replay_microseconds = 1000;

using Work = std::function<void()>;

double microseconds_of(const Work& work, const Stream& stream) {
  const Stopwatch stopwatch;
  work();
  stream.synchronize();
  return stopwatch.milliseconds() * 1000;
}

/// The least time of each, from iterations in which they take turns.
std::vector<double> time_in_turns(const std::vector<Work>& works, int repeats,
                                  const Stream& stream) {
  std::vector<Graph> graphs;
  graphs.reserve(works.size());
  for (const Work& work : works) {
    graphs.push_back(Graph::capture(
        [&] {
          for (int i = 0; i < repeats; ++i) work();
        },
        stream.device()));
  }
  std::vector<double> times(works.size(), std::numeric_limits<double>::max());
  for (int iteration = 0; iteration < iterations; ++iteration) {
    for (std::size_t i = 0; i < graphs.size(); ++i) {
      times[i] = std::min(times[i], microseconds_of([&] { graphs[i].replay(); }, stream) / repeats);
    }
  }
  return times;
}

Scratch make_scratch(const Kernel& kernel, Device device, const std::vector<Trial>& trials) {
  ParameterSet read;
  ParameterSet written;
  for (const Trial& trial : trials) {
    if (!trial.grid) continue;
    const Call call(kernel.definition(), *trial.grid, trial.arguments);
    const Trace& trace = *kernel.state().specialize(call.bindings()).trace;
    read |= trace.read();
    written |= trace.written();
  }
  return {device, trials.front().arguments, read, written};
}

}  // namespace

void run_trials(const Kernel& kernel, Device device, std::vector<Trial>& trials) {
  const Stream stream = Stream::current(device);
  const Scratch scratch = make_scratch(kernel, device, trials);
  stream.synchronize();

  std::vector<Work> works;
  std::vector<Trial*> timed;
  double fastest = replay_microseconds;
  for (Trial& trial : trials) {
    if (!trial.grid) continue;
    const Work work = [&, arguments = scratch.substitute(trial.arguments)] {
      scratch.restore();
      kernel.launch(*trial.grid, arguments, trial.options);
    };
    try {
      work();
    } catch (const DeviceFailure&) {
      throw;
    } catch (const Error& error) {
      trial.skipped = error.what();
      trial.grid.reset();
      continue;
    }
    stream.synchronize();
    fastest = std::min(fastest, microseconds_of(work, stream));
    works.push_back(work);
    timed.push_back(&trial);
  }

  if (scratch.needs_restoring()) works.emplace_back([&] { scratch.restore(); });
  const int repeats =
      static_cast<int>(std::min<double>(replay_microseconds / fastest, max_launches));
  const std::vector<double> times = time_in_turns(works, repeats, stream);
  const double restoring = scratch.needs_restoring() ? std::ranges::min(times) : 0;
  for (std::size_t i = 0; i < timed.size(); ++i) timed[i]->microseconds = times[i] - restoring;
}

}  // namespace kiln
