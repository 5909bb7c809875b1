#include "runtime/tuning/tuner.h"

#include <kiln/cache.h>

#include <cmath>

#include "dsl/format.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/devices/device_failure.h"
#include "runtime/launch/kernel_state.h"
#include "runtime/support/counters.h"
#include "runtime/support/log.h"
#include "runtime/support/threads.h"

namespace kiln {

Tuner::Tuner(const Kernel& kernel, Device device, TuningResult problem, std::vector<Trial> trials,
             std::function<Grid(std::size_t)> grid_of)
    : kernel_(kernel),
      device_(device),
      result_(std::move(problem)),
      trials_(std::move(trials)),
      grid_of_(std::move(grid_of)) {}

void Tuner::set_grid(std::size_t candidate) { trials_[candidate].grid = grid_of_(candidate); }

bool Tuner::prepare(std::size_t candidate) {
  Trial& trial = trials_[candidate];
  try {
    const Call call(kernel_.definition(), *trial.grid, trial.arguments);
    call.check_grid(device_, Backend::of(device_));
    // Doing nothing would always be the fastest.
    if (std::ranges::count(trial.grid->size, 0) != 0) fail("its grid is empty");
    kernel_.state().executable(call, device_, trial.options);
    return true;
  } catch (const CacheMiss&) {
    throw;  // It may well fit, so a choice without it would be wrong.
  } catch (const DeviceFailure&) {
    throw;
  } catch (const Error& error) {
    trial.skipped = error.what();
    trial.grid.reset();
    return false;
  }
}

void Tuner::prepare_all() {
  for (std::size_t i = 0; i < trials_.size(); ++i) set_grid(i);
  parallel_for(std::ssize(trials_), 1, [&](std::int64_t i, std::int64_t) { prepare(i); });
}

void Tuner::refuse_all() const {
  std::string causes;
  for (std::size_t i = 0; i < trials_.size(); ++i) {
    causes += fmt::format("\n  {}: {}", join(result_.candidates[i].config), trials_[i].skipped);
  }
  throw KernelError(kernel_.name(),
                    fmt::format("no candidate of {} can run:{}", result_.to_string(), causes));
}

std::size_t Tuner::fallback() {
  for (std::size_t i = 0; i < trials_.size(); ++i) {
    set_grid(i);
    if (prepare(i)) return i;
  }
  refuse_all();
}

std::optional<std::size_t> stored_winner(const TuningResult& problem) {
  const Stopwatch stopwatch;
  const Lookup lookup = find_on_disk(file_name(problem));
  const std::string subject = "the tuning of " + problem.to_string();
  if (!lookup.contents) {
    log_event("miss", stopwatch.milliseconds(), subject,
              lookup.remark.empty() ? "it is not cached" : lookup.remark);
    return std::nullopt;
  }
  log_event("hit", stopwatch.milliseconds(), subject, lookup.remark);
  return std::get<TuningResult>(*lookup.contents).winner;
}

std::optional<std::size_t> Tuner::recall() {
  const std::optional<std::size_t> winner = stored_winner(result_);
  if (!winner) return std::nullopt;
  // A record is for another machine, which may tune again or take the default.
  if (!settings().record_file.empty() && !settings().frozen) prepare_all();
  set_grid(*winner);
  return prepare(*winner) ? winner : std::nullopt;
}

std::size_t Tuner::tune() {
  if (settings().frozen) {
    throw CacheMiss(fmt::format(
        "{} has not been tuned, and the cache is frozen. Run it once on such a device and export "
        "the cache, or set KILN_AUTOTUNE=0 to take the default",
        result_.to_string()));
  }
  const Stopwatch stopwatch;
  prepare_all();
  run_trials(kernel_, device_, trials_);

  const auto best = std::ranges::min_element(
      trials_, {}, [](const Trial& trial) { return trial.grid ? trial.microseconds : HUGE_VAL; });
  if (!best->grid) refuse_all();
  ++counters.tunings;
  result_.winner = best - trials_.begin();
  std::string times;
  for (std::size_t i = 0; i < trials_.size(); ++i) {
    TuningResult::Candidate& candidate = result_.candidates[i];
    candidate.microseconds = std::round(trials_[i].microseconds * 1000) / 1000;
    candidate.skipped = trials_[i].skipped;
    times += fmt::format("\n        {}: {}", join(candidate.config), candidate.outcome());
  }
  log_event("tune", stopwatch.milliseconds(), result_.to_string(),
            fmt::format("{} wins{}", join(result_.candidates[result_.winner].config), times));
  store_on_disk(file_name(result_), serialize(result_));
  return result_.winner;
}

}  // namespace kiln
