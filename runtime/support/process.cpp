#include "runtime/support/process.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace kiln {
namespace {

/// The threads that are in the scope of a guard, and how many guards this one has.
std::atomic<int> guarded_threads = 0;
thread_local int guards_in_this_thread = 0;

/// The forking thread holds the mutex for as long as the flag is set.
std::mutex fork_mutex;
std::atomic<bool> forking = false;
int forks = 0;

void before_fork() {
  fork_mutex.lock();
  forking = true;
  while (guarded_threads > (guards_in_this_thread != 0 ? 1 : 0))
    std::this_thread::sleep_for(std::chrono::microseconds(200));
}

void after_fork() {
  forking = false;
  fork_mutex.unlock();
}

void in_child() {
  // Another thread may have been counted for the moment in which it saw the flag.
  guarded_threads = guards_in_this_thread != 0 ? 1 : 0;
  ++forks;
  after_fork();
}

[[maybe_unused]] const int handlers = pthread_atfork(before_fork, after_fork, in_child);

}  // namespace

void ForkGuard::enter() {
  if (guards_in_this_thread++ != 0) return;
  for (++guarded_threads; forking; ++guarded_threads) {
    --guarded_threads;
    const std::scoped_lock until_forked(fork_mutex);
  }
}

void ForkGuard::leave() {
  if (--guards_in_this_thread == 0) --guarded_threads;
}

int fork_depth() { return forks; }

bool has_static_storage(const void* object) {
  Dl_info module{};
  return dladdr(object, &module) != 0;
}

}  // namespace kiln
