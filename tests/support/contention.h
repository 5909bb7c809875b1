// Repeats a launch beside a busy kernel, and counts the results that are wrong.
#pragma once

#include <cstdlib>

#include "tests/support/foreign.h"

namespace kiln::test {

/// Also spoils the results, so that the next launch has to write them all again.
KILN_KERNEL(count_wrong, Ptr got, Ptr want, Ptr wrong, Index n, Index period) {
  const Value offsets = program_id(0) * 1024 + arange(0, 1024);
  const Value differs =
      (load(got + offsets, offsets < n) != load(want + cast(offsets, u32) % cast(period, u32))) &
      (offsets < n);
  atomic_add(wrong + offsets * 0, 1, differs, MemoryOrder::relaxed);
  store(got + offsets, 0, offsets < n);
}

class Contention {
 public:
  /// On a GPU, KILN_TEST_LAUNCHES or 10,000. On the host a few check the test itself.
  static int launches() {
    return default_device().is_gpu() ? static_cast<int>(setting("KILN_TEST_LAUNCHES", 10'000)) : 2;
  }

  /// Two for each multiprocessor, so that programs meet each other too.
  static int programs() {
    return default_device().is_gpu() ? 2 * default_device().num_processors() : 2;
  }

  /// `launch` writes `got`, which must then be `want` over and over.
  static void check(const Tensor& got, const Values& want, const std::function<void()>& launch) {
    const Tensor expected = Tensor::from(want, got.dtype());
    const Tensor wrong = Tensor::zeros({1}, i64);
    got.fill(0);
    for (int i = 0; i < launches(); ++i) {
      if (i % 50 == 1 && default_device().is_gpu()) keep_busy();
      launch();
      count_wrong[cdiv(got.numel(), 1024)](got, expected, wrong, got.numel(), expected.numel());
    }
    CHECK(Values(wrong) == Values{0});
  }

 private:
  /// Has a kernel on another stream crowd each multiprocessor's shared memory with bank conflicts
  /// for 4 ms, unless one is still queued.
  static void keep_busy() {
    const cuda::ContextScope scope(primary_context());
    static const ForeignKernel hog(R"(
      .shared .align 4 .b8 cells[4096];
      .reg .u32 at, v<4>;
      .reg .u64 now, end;
      .reg .pred more;
      mov.u32 at, %laneid;
      mov.u32 v0, cells;
      mad.lo.u32 at, at, 128, v0;
      mov.u64 end, %globaltimer;
      add.u64 end, end, 4000000;
    again:
      ld.volatile.shared.u32 v0, [at];
      ld.volatile.shared.u32 v1, [at + 4];
      ld.volatile.shared.u32 v2, [at + 8];
      ld.volatile.shared.u32 v3, [at + 12];
      lop3.b32 v0, v0, v1, v2, 0x96;
      xor.b32 v0, v0, v3;
      st.volatile.shared.u32 [at], v0;
      mov.u64 now, %globaltimer;
      setp.lt.u64 more, now, end;
      @more bra again;)");
    static CUstream side = [] {
      CUstream stream = nullptr;
      DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
      return stream;
    }();
    Stream::current().synchronize();
    const auto query = reinterpret_cast<decltype(&cuStreamQuery)>(
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuStreamQuery"));
    if (query(side) != CUDA_SUCCESS) return;
    const Tensor nothing = Tensor::empty({0}, u8);
    for (int i = 0; i < 10; ++i)
      hog.launch(
          side, nothing, nothing,
          {.blocks = static_cast<unsigned>(default_device().num_processors()), .threads = 128});
  }
};

}  // namespace kiln::test

#define KILN_CONTENTION_TEST(name, body)                                \
  static void body();                                                   \
  KILN_CASE_ON(cpu, name, body)                                         \
  TEST_CASE(name " [contention]" * doctest::test_suite("contention")) { \
    ::kiln::test::run_on(::kiln::Device::cuda(), body);                 \
  }                                                                     \
  static void body()

/// It runs on a GPU in the suite `contention`, and briefly on `cpu`.
#define CONTENTION_TEST(name) KILN_CONTENTION_TEST(name, DOCTEST_ANONYMOUS(on_device))
