// Kiln beside a program that uses the CUDA driver itself.
#include "tests/support/foreign.h"

namespace kiln::test {
namespace {

KILN_KERNEL(add_constant, Ptr x, Ptr y, Index n, int CONSTANT) {
  auto offsets = program_id(0) * 1024 + arange(0, 1024);
  store(y + offsets, load(x + offsets, offsets < n) + CONSTANT, offsets < n);
}

GPU_TEST("a launch sees what a foreign kernel has just written") {
  // It lets the next kernel start at once, dawdles, and only then adds 1 to a word.
  const ForeignKernel slow_writer(R"(
    griddepcontrol.launch_dependents;
    nanosleep.u32 50000;
    red.global.add.u32 [a], 1;)");
  const Tensor x = Tensor::zeros({1}, i32);
  const Stream stream = Stream::create();
  for (int i = 0; i < 200; ++i) {
    slow_writer.launch(stream.handle(), x, x, {});
    add_constant[1].stream(stream.handle())(x, x, 1, 1000);
  }
  CHECK(Values(x) == Values{200 * 1001});
}

/// With ELEMENTS above 1 it also takes shared memory, for a gather.
KILN_KERNEL(slow_store, Ptr y, Index value, int ELEMENTS) {
  Var noise = cast(value + arange(0, ELEMENTS), u32);
  for (const Value i : range(0, 200'000 / ELEMENTS)) noise = noise * noise + cast(i, u32);
  store(y + 1, sum(gather(noise, noise % ELEMENTS, 0)));
  store(y, value);
}

GPU_TEST("a launch without PDL ends before a foreign PDL kernel starts") {
  const ForeignKernel hasty_copy(R"(
    .reg .u32 word;
    ld.volatile.global.u32 word, [a];
    st.global.u32 [b], word;
    griddepcontrol.wait;)");
  const Stream stream = Stream::create();
  const Tensor y = Tensor::zeros({2}, i32);
  const Tensor seen = Tensor::zeros({1}, i32);
  for (const int elements : {1, 8192, 16384}) {
    for (int i = 1; i <= 50; ++i) {
      slow_store[1].stream(stream).pdl(false)(y, i, elements);
      hasty_copy.launch(stream.handle(), y, seen, {.pdl = true});
      REQUIRE(Values(seen) == Values(1, i));
    }
  }
}

GPU_TEST("a cold kernel can be launched into the caller's own capture") {
  const cuda::ContextScope scope(primary_context());
  const Tensor x = Tensor::zeros({5}, f32);
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  default_device().synchronize();
  DRIVER(cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  add_constant[1].stream(stream)(x, x, 5, 21);
  CHECK_ERROR(Stream(stream).synchronize(), "capturing");
  DRIVER(cuStreamEndCapture, stream, &graph);
  DRIVER(cuGraphInstantiateWithFlags, &executable, graph, 0);
  for (int i = 0; i < 2; ++i) DRIVER(cuGraphLaunch, executable, stream);
  Stream(stream).synchronize();
  CHECK(Values(x) == Values(5, 42));
}

GPU_TEST("a tensor may be dropped while its stream is in the caller's own capture") {
  const cuda::ContextScope scope(primary_context());
  const Stream stream = Stream::create();
  const StreamGuard guard(stream);
  const Tensor x = Tensor::zeros({5}, f32);
  std::optional<Tensor> dropped = Tensor::zeros({5}, f32);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  DRIVER(cuStreamBeginCapture_v2, stream.handle(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  dropped.reset();
  add_constant[1](ops::relu(x), x, 5, 21);
  DRIVER(cuStreamEndCapture, stream.handle(), &graph);
  DRIVER(cuGraphInstantiateWithFlags, &executable, graph, 0);
  for (int i = 0; i < 2; ++i) DRIVER(cuGraphLaunch, executable, stream.handle());
  CHECK(Values(x) == Values(5, 42));
}

GPU_TEST("a freed block is reused on its own stream alone, and not by a capture") {
  const cuda::ContextScope scope(primary_context());
  const Stream stream = Stream::create();
  const StreamGuard guard(stream);
  const auto allocated = [] { return Tensor::empty({12'345}, f32).data(); };
  const void* block = allocated();
  CHECK(allocated() == block);
  {
    const StreamGuard other(Stream::create());
    CHECK(allocated() != block);
  }
  CUgraph graph = nullptr;
  DRIVER(cuStreamBeginCapture_v2, stream.handle(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  const void* captured = allocated();
  DRIVER(cuStreamEndCapture, stream.handle(), &graph);
  CHECK(captured != block);
  CHECK(allocated() == block);
}

GPU_TEST("pinned and managed memory are within reach") {
  const cuda::ContextScope scope(primary_context());
  void* pinned = nullptr;
  CUdeviceptr managed = 0;
  DRIVER(cuMemHostAlloc, &pinned, 16, CU_MEMHOSTALLOC_DEVICEMAP);
  DRIVER(cuMemAllocManaged, &managed, 16, CU_MEM_ATTACH_GLOBAL);
  const Tensor x = Tensor::borrow(pinned, {4}, i32);
  const Tensor y = Tensor::borrow(reinterpret_cast<void*>(managed), {4}, i32);
  CHECK(x.device() == Device::cpu());
  CHECK(y.device() == default_device());
  x.fill(1);
  add_constant[1](x, y, 4, 2);
  CHECK(Values(y) == Values(4, 3));
  add_constant[1].stream(Stream::current(Device::cpu()))(y, x, 4, 2);
  CHECK(Values(x) == Values(4, 5));
}

GPU_TEST("a thread without a context is left without one") {
  CHECK(Values(ops::relu(Tensor::from({-1, 1}, f32))) == Values{0, 1});
  CUcontext current = nullptr;
  DRIVER(cuCtxGetCurrent, &current);
  CHECK(current == nullptr);
}

}  // namespace
}  // namespace kiln::test
