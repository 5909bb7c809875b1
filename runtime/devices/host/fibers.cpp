#include "runtime/devices/host/fibers.h"

#include <pthread.h>
#include <sys/mman.h>

#include <boost/context/fiber.hpp>
#include <deque>
#include <vector>

#include "runtime/devices/host/warp_instructions.h"
#include "runtime/support/once_map.h"

namespace kiln {
namespace {

namespace context = boost::context;

/// A fiber's stack, above a guard zone. Boost's own allocators would give libkiln static
/// thread-local storage, and then Python could not load it.
class Stack {
 public:
  Stack()
      : memory_(static_cast<char*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1,
                                        0))) {
    if (memory_ == MAP_FAILED)
      throw DeviceError("the cpu device is out of memory for its threads' stacks");
    if (mprotect(memory_, guard_bytes, PROT_NONE) == 0) return;
    munmap(memory_, bytes);
    throw DeviceError(
        "the cpu device has too many stacks; use fewer warps, or raise vm.max_map_count");
  }
  ~Stack() { munmap(memory_, bytes); }
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;

  /// Hands a fiber the stack without giving it up.
  struct Loan {
    context::stack_context stack;

    context::stack_context allocate() const { return stack; }
    static void deallocate(context::stack_context&) noexcept {}
  };

  /// Stacks that all start at a page boundary would share a few sets of the processor's cache.
  Loan lend(std::uint32_t thread) const {
    Loan loan;
    loan.stack.size = bytes - std::size_t{thread % 16} * 256;
    loan.stack.sp = memory_ + loan.stack.size;
    return loan;
  }

 private:
  /// Room for the largest tiles to spill. Only the pages that are touched take memory.
  static constexpr std::size_t bytes = std::size_t{1} << 20;
  static constexpr std::size_t guard_bytes = std::size_t{1} << 16;

  char* memory_;
};

constinit Once<pthread_key_t> key;

class Scheduler {
 public:
  /// A `thread_local` object would be destroyed before the static destructors that may still
  /// launch. A key's destructor runs only when a thread ends on its own.
  static Scheduler& of_this_thread() {
    thread_local Scheduler* scheduler = nullptr;
    if (scheduler != nullptr) return *scheduler;
    scheduler = new Scheduler;
    pthread_setspecific(key.get([] {
      pthread_key_t made{};
      pthread_key_create(&made, [](void* stored) {
        delete static_cast<Scheduler*>(stored);
        scheduler = nullptr;
      });
      return made;
    }),
                        scheduler);
    return *scheduler;
  }

  void run(HostKernel kernel, const std::uint64_t* arguments, HostProgram& program,
           std::uint32_t num_threads) {
    while (stacks_.size() < num_threads) stacks_.emplace_back();
    threads_.clear();
    program.shared_memory = memory_.data();
    instructions.reset(num_threads);
    for (std::uint32_t thread = 0; thread < num_threads; ++thread) {
      threads_.emplace_back(std::allocator_arg, stacks_[thread].lend(thread),
                            [=, this, &program](context::fiber&& caller) {
                              caller_ = std::move(caller);
                              kernel(arguments, &program, thread);
                              return std::move(caller_);
                            });
    }
    // Control flow is the same for all threads, so they all end in the same iteration.
    while (threads_.front() && program.failure == nullptr) {
      for (std::uint32_t first = 0; first < num_threads; first += warp_size) run_warp(first);
    }
    // After a failure they are dropped where they stand. Destroying one would throw through
    // compiled code, and all that it owns is on a stack that is only lent.
    for (context::fiber& thread : threads_) new (&thread) context::fiber;
  }

  void yield(bool within_warp) {
    within_warp_ = within_warp;
    caller_ = std::move(caller_).resume();
  }

  WarpInstructions instructions{[] { of_this_thread().yield(/*within_warp=*/true); }};

 private:
  static constexpr std::uint32_t warp_size = 32;

  /// Up to the program's next barrier, so that no other warp's shuffles stand in for one.
  void run_warp(std::uint32_t first) {
    do {
      within_warp_ = false;
      for (context::fiber& thread : std::span(threads_).subspan(first, warp_size))
        thread = std::move(thread).resume();
    } while (within_warp_);
  }

  std::vector<std::byte> memory_{HostProgram::shared_bytes};
  std::deque<Stack> stacks_;
  std::vector<context::fiber> threads_;
  context::fiber caller_;
  bool within_warp_ = false;
};

}  // namespace

void run_on_fibers(HostKernel kernel, const std::uint64_t* arguments, HostProgram& program,
                   std::uint32_t num_threads) {
  program.barrier = [](HostProgram*) { Scheduler::of_this_thread().yield(/*within_warp=*/false); };
  program.emulate = [](HostProgram* running, std::uint32_t thread, std::uint32_t instruction,
                       std::uint64_t* operands) {
    Scheduler::of_this_thread().instructions.run(
        *running, thread, static_cast<HostInstruction>(instruction), operands);
  };
  Scheduler::of_this_thread().run(kernel, arguments, program, num_threads);
}

}  // namespace kiln
