#include "runtime/support/threads.h"

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "runtime/support/once_map.h"

namespace kiln {
namespace {

/// GCC's runtime, which is also PyTorch's. It is opened at the first need, so that a program for a
/// GPU runs without it.
struct OpenMp {
  template <class Function>
  Function* find(const char* name) const {
    return library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
  }

  void* library = dlopen("libgomp.so.1", RTLD_NOW | RTLD_NODELETE);
  void (*parallel)(void (*)(void*), void*, unsigned, unsigned) =
      find<void(void (*)(void*), void*, unsigned, unsigned)>("GOMP_parallel");
  int (*max_threads)() = find<int()>("omp_get_max_threads");
  int (*thread_number)() = find<int()>("omp_get_thread_num");
};

constinit Once<OpenMp> opened;
constinit Once<int> processors;

const OpenMp& openmp() {
  return opened.get([] { return OpenMp(); });
}

class Job {
 public:
  Job(std::int64_t count, std::int64_t chunk, int shares,
      const std::function<void(const NextRange&)>& work)
      : chunk_(chunk), work_(work), shares_(shares) {
    for (std::int64_t i = 0, begin = 0; Share& share : shares_) {
      share.end = begin + count / shares + (i++ < count % shares ? 1 : 0);
      share.next = std::exchange(begin, share.end);
    }
    ++handovers_;
  }

  void run(std::size_t thread) noexcept {
    ++handovers_;
    std::size_t finished = 0;
    try {
      work_([&]() -> std::optional<IndexRange> {
        for (; finished < shares_.size() && !failed_; ++finished) {
          Share& share = shares_[(thread + finished) % shares_.size()];
          const std::int64_t begin =
              share.next < share.end ? share.next.fetch_add(chunk_) : share.end;
          if (begin < share.end) return IndexRange(begin, std::min(begin + chunk_, share.end));
        }
        return std::nullopt;
      });
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    ++handovers_;
  }

  void run_on_new_threads(std::int64_t count) {
    std::vector<std::jthread> threads;
    for (int thread = 1; thread < count; ++thread) threads.emplace_back(&Job::run, this, thread);
    run(0);
  }

  void finish() {
    ++handovers_;
    if (error_) std::rethrow_exception(error_);
  }

 private:
  struct alignas(64) Share {
    std::atomic<std::int64_t> next;
    std::int64_t end;
  };

  std::int64_t chunk_;
  const std::function<void(const NextRange&)>& work_;
  std::vector<Share> shares_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
  /// It shows ThreadSanitizer the order that OpenMP keeps unseen.
  static inline std::atomic<unsigned> handovers_ = 0;
};

}  // namespace

int available_processors() {
  return processors.get([] {
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0
               ? CPU_COUNT(&set)
               : std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  });
}

int kernel_threads() {
  return openmp().library != nullptr ? openmp().max_threads() : available_processors();
}

void parallel_for(std::int64_t count, std::int64_t chunk,
                  const std::function<void(std::int64_t, std::int64_t)>& function) {
  const std::function work = [&](const NextRange& next) {
    while (const std::optional<IndexRange> range = next()) function(range->first, range->second);
  };
  Job job(count, chunk, 1, work);
  job.run_on_new_threads(
      std::min<std::int64_t>(available_processors(), (count + chunk - 1) / chunk));
  job.finish();
}

void share_among_kernel_threads(std::int64_t count, std::int64_t chunk,
                                const std::function<void(const NextRange&)>& work) {
  const int threads = count <= chunk ? 1 : kernel_threads();
  Job job(count, chunk, threads, work);
  // In a forked child, OpenMP would wait for the threads of the parent.
  if (threads == 1 || fork_depth() != 0 || openmp().library == nullptr) {
    job.run_on_new_threads(std::min<std::int64_t>(threads, (count + chunk - 1) / chunk));
  } else {
    // All of them, since OpenMP ends the threads that a smaller team leaves out.
    openmp().parallel(
        [](void* shared_job) { static_cast<Job*>(shared_job)->run(openmp().thread_number()); },
        &job, 0, 0);
  }
  job.finish();
}

}  // namespace kiln
