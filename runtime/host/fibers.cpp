#include "runtime/host/fibers.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <vector>

namespace kiln {
namespace {

namespace context = boost::context;

/// Room for the largest tiles to spill. Only the pages that are touched take memory.
constexpr std::size_t stack_bytes = std::size_t{1} << 20;

/// Hands a fiber a stack that stays with the scheduler.
struct LentStack {
  context::stack_context stack;

  context::stack_context allocate() const { return stack; }
  static void deallocate(context::stack_context&) noexcept {}
};

class Scheduler {
 public:
  Scheduler() = default;
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  ~Scheduler() {
    for (context::stack_context& stack : stacks_) allocator_.deallocate(stack);
  }

  static Scheduler& of_this_thread() {
    thread_local Scheduler scheduler;
    return scheduler;
  }

  void run(HostKernel kernel, const std::uint64_t* arguments, HostProgram& program,
           std::uint32_t num_threads) {
    while (stacks_.size() < num_threads) stacks_.push_back(allocator_.allocate());
    threads_.clear();
    for (std::uint32_t thread = 0; thread < num_threads; ++thread) {
      threads_.emplace_back(std::allocator_arg, staggered(thread),
                            [=, this, &program](context::fiber&& caller) {
                              caller_ = std::move(caller);
                              kernel(arguments, &program, thread);
                              return std::move(caller_);
                            });
    }
    // Control flow is the same for all threads, so they all end in the same round.
    while (threads_.front()) {
      for (context::fiber& thread : threads_) thread = std::move(thread).resume();
    }
  }

  void yield() { caller_ = std::move(caller_).resume(); }

 private:
  /// Stacks that all start at a page boundary would share a few sets of the processor's cache.
  LentStack staggered(std::uint32_t thread) const {
    context::stack_context stack = stacks_[thread];
    const std::size_t offset = std::size_t{thread % 16} * 256;
    stack.sp = static_cast<char*>(stack.sp) - offset;
    stack.size -= offset;
    return {stack};
  }

  context::protected_fixedsize_stack allocator_{stack_bytes};
  std::vector<context::stack_context> stacks_;
  std::vector<context::fiber> threads_;
  context::fiber caller_;
};

}  // namespace

void run_on_fibers(HostKernel kernel, const std::uint64_t* arguments, HostProgram& program,
                   std::uint32_t num_threads) {
  program.barrier = [](HostProgram*) { Scheduler::of_this_thread().yield(); };
  Scheduler::of_this_thread().run(kernel, arguments, program, num_threads);
}

}  // namespace kiln
