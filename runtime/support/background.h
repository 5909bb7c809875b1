// The thread that compiles while launches go on; see `Settings::compile_in_background`.
//
// It starts with the first job. A forked child gets a thread of its own, and knows of no earlier
// job. At exit the waiting jobs are dropped, and the one that is running is finished.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace kiln::background {

/// Queues a job, unless one with the same owner and key has been queued under the current settings.
/// An `Error` that it throws becomes a warning.
void request(const void* owner, std::vector<std::int64_t> key, std::function<void()> job);

/// Returns once no job is left.
void finish();

/// Forgets all jobs, and waits for the one that is running. Call it before anything that a job uses
/// is destroyed. The jobs that are still needed will be requested again.
void cancel();

}  // namespace kiln::background
