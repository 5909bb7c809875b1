#include "runtime/support/background.h"

#include <kiln/settings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <set>

#include "runtime/support/log.h"
#include "runtime/support/once_map.h"

namespace kiln::background {
namespace {

class Worker {
 public:
  Worker() {
    std::thread thread([this] { work(); });
    id_ = thread.get_id();
    thread.detach();
  }

  void add(std::vector<std::int64_t> key, std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    if (is_closed_ || !requested_.insert(std::move(key)).second) return;
    jobs_.push_back(std::move(job));
    changed_.notify_all();
  }

  void finish() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return jobs_.empty() && !is_busy_; });
  }

  void cancel(bool closes) {
    std::unique_lock lock(mutex_);
    is_closed_ = is_closed_ || closes;
    jobs_.clear();
    requested_.clear();
    changed_.notify_all();
    if (std::this_thread::get_id() == id_) return;
    changed_.wait(lock, [&, running = started_] { return !is_busy_ || started_ != running; });
  }

 private:
  void work() {
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [&] { return !jobs_.empty(); });
      const std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      is_busy_ = true;
      ++started_;
      lock.unlock();
      run(job);
      lock.lock();
      is_busy_ = false;
      changed_.notify_all();
    }
  }

  static void run(const std::function<void()>& job) try {
    const ForkGuard guard;
    job();
  } catch (const std::exception& error) {
    warn_once(error.what(), std::string("a compile in the background failed: ") + error.what());
  }

  std::thread::id id_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;
  std::set<std::vector<std::int64_t>> requested_;
  std::uint64_t started_ = 0;
  bool is_busy_ = false;
  bool is_closed_ = false;
};

/// By `fork_depth`.
constinit OnceMap<int, Worker*, 1> workers;

Worker* running_worker() {
  Worker* const* found = workers.find(0, fork_depth());
  return found != nullptr ? *found : nullptr;
}

void close_at_exit(int, void*) {
  if (Worker* worker = running_worker()) worker->cancel(/*closes=*/true);
}

/// `exit` destroys its thread's own objects before it calls any handler. So this one comes even
/// before the handlers of what a job has loaded, such as the driver's compiler.
struct MainThread {
  ~MainThread() {
    if (syscall(SYS_gettid) == getpid()) close_at_exit(0, nullptr);
  }
};

[[maybe_unused]] const bool has_main_thread = [] {
  static const thread_local MainThread main_thread;
  return true;
}();

}  // namespace

void request(const void* owner, std::vector<std::int64_t> key, std::function<void()> job) {
  key.insert(key.end(), {reinterpret_cast<std::intptr_t>(owner),
                         reinterpret_cast<std::intptr_t>(&settings())});
  workers
      .get(0, fork_depth(),
           [] {
             // For an exit on another thread. This library's `atexit` does nothing; see
             // runtime/support/process.h.
             on_exit(close_at_exit, nullptr);
             return new Worker;
           })
      ->add(std::move(key), std::move(job));
}

void finish() {
  if (Worker* worker = running_worker()) worker->finish();
}

void cancel() {
  if (Worker* worker = running_worker()) worker->cancel(/*closes=*/false);
}

}  // namespace kiln::background
