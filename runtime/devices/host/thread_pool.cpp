#include "runtime/devices/host/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "runtime/support/once_map.h"

namespace kiln {
namespace {

struct Job {
  std::int64_t count;
  std::int64_t chunk;
  detail::RangeFunction function;
  const void* context;
  std::atomic<std::int64_t> next = 0;
  std::atomic_flag failed = {};
  std::exception_ptr error = nullptr;

  void run() noexcept {
    try {
      for (std::int64_t begin = 0; (begin = next.fetch_add(chunk)) < count;) {
        function(context, begin, std::min(begin + chunk, count));
      }
    } catch (...) {
      next = count;
      if (!failed.test_and_set()) error = std::current_exception();
    }
  }
};

class ThreadPool {
 public:
  /// Runs the job on this thread, and on the workers unless another job has them.
  void run(Job& job) {
    std::unique_lock lock(mutex_);
    const bool shared = !busy_;
    if (shared) {
      for (; workers_ + 1 < available_processors(); ++workers_)
        std::thread([this] { serve(); }).detach();
      busy_ = true;
      job_ = &job;
      wake_.notify_all();
    }
    lock.unlock();
    job.run();
    if (!shared) return;
    lock.lock();
    job_ = nullptr;
    idle_.wait(lock, [&] { return working_ == 0; });
    busy_ = false;
  }

 private:
  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      wake_.wait(lock, [&] { return job_ != nullptr; });
      Job* job = job_;
      ++working_;
      lock.unlock();
      job->run();
      lock.lock();
      job_ = nullptr;  // It has no ranges left.
      if (--working_ == 0) idle_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable idle_;
  Job* job_ = nullptr;
  bool busy_ = false;
  int workers_ = 0;
  int working_ = 0;
};

/// By `fork_depth`: a forked child has none of the workers, so it starts over.
constinit OnceMap<int, std::unique_ptr<ThreadPool>, 1> pools;

constinit Once<int> processors;

}  // namespace

int available_processors() {
  return processors.get([] {
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0
               ? CPU_COUNT(&set)
               : std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  });
}

void detail::parallel_for(std::int64_t count, std::int64_t chunk, RangeFunction function,
                          const void* context) {
  if (count <= chunk) return function(context, 0, count);
  Job job{count, chunk, function, context};
  pools.get(0, fork_depth(), std::make_unique<ThreadPool>)->run(job);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace kiln
