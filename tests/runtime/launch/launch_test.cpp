#include <barrier>
#include <cfenv>
#include <thread>

#include "tests/support/testing.h"

namespace kiln::test {
namespace {

/// `TAG` lets each test have variants that nothing has compiled yet.
KILN_KERNEL(add_tag, Ptr x, Ptr y, Index n, int TAG, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  store(y + offsets, load(x + offsets, offsets < n) + TAG, offsets < n);
}

KILN_KERNEL(locate, Ptr y) {
  auto index = (program_id(2) * num_programs(1) + program_id(1)) * num_programs(0) + program_id(0);
  store(y + index,
        1000 * num_programs(2) + 100 * program_id(2) + 10 * program_id(1) + program_id(0));
}

DEVICE_TEST("grids have up to three axes") {
  const Tensor y = Tensor::zeros({12}, i32);
  locate[{2, 3, 2}](y);
  CHECK(Values(y) ==
        Values{2000, 2001, 2010, 2011, 2020, 2021, 2100, 2101, 2110, 2111, 2120, 2121});
  locate[{1, 2}](y);
  locate[{5, 0, 5}](y);
  CHECK(Values(y.slice(0, 0, 3)) == Values{1000, 1010, 2010});
}

DEVICE_TEST("a bad launch names the kernel, the line and the allowed values") {
  const Tensor x = Tensor::zeros({4}, f32);
  const std::string here = "launch_test.cpp:";
  const std::string next_line = here + std::to_string(__LINE__ + 1);
  const auto too_many_warps = [&] { add_tag[1].num_warps(128)(x, x, 4, 0, 64); };
  CHECK_ERROR(too_many_warps(), next_line, "'add_tag'", "1, 2, 4, 8, 16 or 32, not 128");
  CHECK_ERROR(add_tag[1](x, x, 4, 0, 0), here, "'add_tag'", "power of two", "BLOCK_SIZE=0");
  CHECK_ERROR(add_tag[1](x, x, 4, 0, 352), here, "power of two", "352");
  CHECK_ERROR(add_tag[-1](x, x, 4, 0, 64), "axis 0", "-1");
  CHECK_ERROR((add_tag[{1, 1, 1LL << 31}](x, x, 4, 0, 64)), "axis 2", "2147483648");
  CHECK_ERROR(add_tag[1](x, x, 4, 1LL << 40, 64), "'TAG'", "2147483647");
  CHECK_ERROR(add_tag[1](Tensor::zeros({4}, f8e4m3), x, 4, 0, 64), "x=f8e4m3", "storage");
  CHECK_ERROR(add_tag[1](nullptr, x, 4, 0, 64), "absent", "x=none");
  CHECK_ERROR(add_tag.launch(1, std::vector<Argument>{x}), "5 arguments, not 1");
  CHECK_ERROR(add_tag.launch(1, std::vector<Argument>{x, 1, 4, 0, 64}), "'y' takes a tensor");
  CHECK_ERROR(add_tag.launch(1, std::vector<Argument>{x, x, 4.5, 0, 64}), "'n' takes an integer");
  add_tag[1](x, x, 4, 2, 64);
  CHECK(Values(x) == Values(4, 2));
}

THREADS_TEST("a tile too large for its warps is refused") {
  const Tensor x = Tensor::zeros({4}, f32);
  CHECK_ERROR(add_tag[1].num_warps(1)(x, x, 4, 0, 65536), "launch_test.cpp:", "2048", "1024",
              "more warps");
}

GPU_TEST("a GPU's limits and reach") {
  const Tensor x = Tensor::zeros({4}, f32);
  CHECK_ERROR((locate[{1, 65536, 1}](x)), "axis 1", "65536", "65535");
  CHECK_ERROR(add_tag[1](x.to(Device::cpu()), x, 4, 0, 64), "'x' is on cpu", "cuda:0", "'y'");
}

COMPILED_TEST("sizes share a variant; dtypes and constants do not") {
  const Tensor x = Tensor::zeros({4096}, bf16);
  const Stats before = stats();
  for (const int n : {1, 3, 8, 16, 17, 4096}) add_tag[cdiv(n, 1024)](x, x, n, 11, 1024);
  CHECK(stats().compiles == before.compiles + 1);
  CHECK(stats().traces <= before.traces + 1);
  add_tag[1](x, x, 1, 11, 256);
  add_tag[1](x, Tensor::zeros({1}, f32), 1, 11, 256);
  CHECK(stats().compiles == before.compiles + 3);
}

KILN_KERNEL(mark_rows, Ptr y, Index stride, Index width) {
  store(y + program_id(0) * stride + arange(0, 64), 1, arange(0, 64) < width);
}

COMPILED_TEST("alignment makes three variants at most") {
  const Tensor y = Tensor::zeros({256}, f16);
  const std::uint64_t before = stats().compiles;
  for (int start = 0; start < 9; ++start) {
    for (const int stride : {64, 65, 72, 80})
      mark_rows[2](y.slice(0, start, 256), stride, stride - 20);
  }
  CHECK(stats().compiles == before + 3);
}

COMPILED_TEST("equal traces of one name share a compile, and the later kernel has the name") {
  const auto writing = [](int value) {
    return KernelDefinition{
        "twin", {{"y", Parameter::Kind::pointer}}, [value](auto, std::span<const Value> values) {
          store(values[0], value);
        }};
  };
  const Tensor y = Tensor::zeros({1}, i32);
  const std::uint64_t before = stats().compiles;
  const Kernel first(writing(1));
  for (const int value : {1, 2, 1}) {
    const Kernel later(writing(value));
    CHECK(&find_kernel("twin") == &later);
    later.launch(1, std::vector<Argument>{y});
    CHECK(Values(y) == Values(1, value));
  }
  CHECK(stats().compiles == before + 2);
  CHECK(&find_kernel("twin") == &first);
  CHECK_ERROR(find_kernel("triplet"), "'triplet'", "silu_mul");
}

DEVICE_TEST("eight new threads on a cold kernel compile once") {
  constexpr int count = 8;
  constexpr int n = 100'000;
  const Tensor x = Tensor::zeros({n}, f32);
  const Tensor y = Tensor::zeros({count, n}, f32);
  const std::uint64_t before = stats().compiles;
  std::barrier start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, row = y.slice(0, i, i + 1)] {
      start.arrive_and_wait();
      add_tag[cdiv(n, 512)](x, row, n, 12, 512);
    });
  }
  threads.clear();
  CHECK(Values(y) == Values(y.numel(), 12));
  CHECK(stats().compiles == before + (default_device() == Device::interpreter() ? 0 : 1));
}

DEVICE_TEST("the caller's rounding mode does not reach a kernel") {
  const Tensor x = Tensor::from({0x1p-30}, f32);
  std::fesetround(FE_UPWARD);
  add_tag[1](x, x, 1, 13, 64);
  CHECK(std::fegetround() == FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  CHECK(Values(x) == Values{13});
}

COMPILED_TEST("kernels run with line info") {
  const ScopedSettings scope([](Settings& changed) { changed.line_info = true; });
  CHECK(Values(ops::exp(Tensor::zeros({3}, f32))) == Values(3, 1));
}

}  // namespace
}  // namespace kiln::test
