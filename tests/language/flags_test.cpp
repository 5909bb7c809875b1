// Loads and stores that have an order.
#include <kiln/trace.h>

#include <thread>

#include "tests/support/contention.h"

namespace kiln::test {
namespace {

KILN_KERNEL(copy_in_order, Ptr x, Ptr y, Index n, MemoryScope SCOPE) {
  const Value lanes = arange(0, 8);
  const Value found = load(x + lanes, lanes < n, 1, MemoryOrder::acquire, SCOPE);
  store(y + lanes, found, lanes != 1, MemoryOrder::release, SCOPE);
  store(y + 8, load(x + 2, MemoryOrder::relaxed), MemoryOrder::relaxed);
}

DEVICE_TEST("ordered loads and stores take any dtype, a mask and a fallback") {
  for (int scope = 0; const DType dtype : all_dtypes) {
    INFO(dtype);
    const double three = dtype == boolean ? 1 : 3;
    const Tensor y = Tensor::zeros({9}, dtype);
    copy_in_order[1](Tensor::from(Values{0, 1, three, 0}, dtype), y, 4,
                     static_cast<MemoryScope>(scope++ % 3));
    CHECK(Values(y) == Values{0, 0, three, 0, 1, 1, 1, 1, three});
  }
}

TEST_CASE("an ordered load only reads, an ordered store only writes, and each has two orders") {
  const Trace& trace = copy_in_order.trace(std::vector<Binding>{f32, f32, {}, 1});
  CHECK(trace.read() == 1);
  CHECK(trace.written() == 2);
  const auto trace_of = [](void (*body)(Ptr)) {
    KernelOf("wrong", "Ptr x", body).trace(std::vector<Binding>{i32});
  };
  CHECK_ERROR(trace_of([](Ptr x) { load(x, MemoryOrder::release); }), "relaxed or acquire");
  CHECK_ERROR(trace_of([](Ptr x) { store(x, 1, MemoryOrder::acq_rel); }), "relaxed or release");
}

KILN_KERNEL(wait_for_host, Ptr flag, Ptr y, bool VOLATILE) {
  const auto read = [&](const Value& pointer) {
    return VOLATILE ? load(pointer, true, 0, Cache::uncached)
                    : load(pointer, MemoryOrder::acquire, MemoryScope::system);
  };
  while_loop([&] { return read(flag) == 0; }, [] {});
  store(y, read(flag + 1));
}

DEVICE_TEST("an empty loop waits for a flag that the host sets") {
  std::array<int, 2> on_stack{};
  void* memory = on_stack.data();
  if (default_device().is_gpu()) {
    const cuda::ContextScope scope(primary_context());
    DRIVER(cuMemHostAlloc, &memory, 8, CU_MEMHOSTALLOC_DEVICEMAP);
  }
  int* words = static_cast<int*>(memory);
  const Tensor flag = Tensor::borrow(words, {2}, i32);
  const Tensor y = Tensor::zeros({1}, i32);
  for (const bool is_volatile : {false, true}) {
    words[0] = 1;
    words[1] = 0;
    wait_for_host[1](flag, y, is_volatile);  // It is compiled before the clock starts.
    default_device().synchronize();
    words[0] = 0;
    const std::jthread setter([words] {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      std::atomic_ref(words[1]).store(42);
      std::atomic_ref(words[0]).store(1);
    });
    wait_for_host[1](flag, y, is_volatile);
    CHECK(Values(y) == Values{42});
  }
}

/// Programs take tickets, so each waits only for one that has started.
KILN_KERNEL(relay, Ptr tickets, Ptr flags, Ptr y, Index turn) {
  const Value lanes = arange(0, 256);
  const Value place = atomic_add(tickets, 1, true, MemoryOrder::relaxed) % num_programs(0);
  while_loop([&] { return load(flags + place - 1, place > 0, turn, MemoryOrder::acquire) != turn; },
             [] {});
  store(y + place * 256 + lanes, load(y + (place - 1) * 256 + (255 - lanes), place > 0) + 1);
  store(flags + place, turn, MemoryOrder::release);
}

CONTENTION_TEST("what a program writes before it releases a flag is seen after the acquire") {
  constexpr int programs = 8;
  const Tensor tickets = Tensor::zeros({1}, i64);
  const Tensor flags = Tensor::zeros({programs}, i64);
  const Tensor y = Tensor::empty({programs * 256}, i32);
  Values want;
  for (int place = 1; place <= programs; ++place) want.resize(place * 256, place);
  int turn = 0;
  Contention::check(y, want, [&] { relay[programs](tickets, flags, y, ++turn); });
}

}  // namespace
}  // namespace kiln::test
