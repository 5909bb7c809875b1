// The runtime against the stand-in driver, which this program is linked with.
#include "tests/runtime/stand_in/driver.h"

#include <cuda.h>

#include "tests/support/child.h"

namespace {
thread_local std::size_t heap_allocations = 0;
}

void* operator new(std::size_t bytes) {
  ++heap_allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  ++heap_allocations;
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace kiln::test {
namespace {

using stand_in::state;

KILN_KERNEL(move_one, Ptr x, Ptr y, int TAG) { store(y, load(x) + TAG); }

Tensor on_gpu(int index) { return Tensor::empty({1}, f32, Device::cuda(index)); }

CUcontext current_context() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

TEST_CASE("each GPU runs a kernel in its own context, and the caller's is unchanged") {
  CUcontext callers = nullptr;
  cuDevicePrimaryCtxRetain(&callers, 3);
  cuCtxPushCurrent(callers);
  for (const int gpu : {0, 1, 0}) {
    const Tensor x = on_gpu(gpu);
    move_one[1](x, Tensor::borrow(x.data(), {1}, f32), 0);
    CHECK(state().launches.back().current_gpu == gpu);
    CHECK(state().launches.back().loaded_on_gpu == gpu);
    CHECK(state().launches.back().pdl == (gpu == 0));
    CHECK(state().launches.back().shared_bytes == 0);
    CHECK(current_context() == callers);
  }
  cuCtxPopCurrent(&callers);
}

TEST_CASE("a stream decides the GPU, which reaches its peers and nothing else") {
  const Stream stream = Stream::create(Device::cuda(1));
  move_one[1].stream(stream.handle())(on_gpu(0), on_gpu(1), 0);
  move_one[1].stream(stream)(on_gpu(0), on_gpu(0), 0);
  CHECK(state().launches.back().current_gpu == 1);
  CHECK(state().launches.back().stream == stream.handle());
  CHECK(state().peer_connections == 1);
  CHECK_ERROR(move_one[1].stream(stream)(on_gpu(2), on_gpu(2), 0), "'x' is on cuda:2", "cuda:1",
              "stream");
  CHECK_ERROR(move_one[1](on_gpu(0), Tensor::empty({1}, f32, Device::cpu()), 0), "'y' is on cpu",
              "cuda:0");

  move_one[1].stream(CU_STREAM_PER_THREAD)(on_gpu(1), on_gpu(1), 0);
  CHECK(state().launches.back().current_gpu == 1);
  CHECK(state().launches.back().stream == CU_STREAM_PER_THREAD);

  const StreamGuard guard(stream);
  move_one[1](on_gpu(0), on_gpu(0), 0);
  CHECK(state().launches.back().stream == nullptr);
  move_one[1](on_gpu(1), on_gpu(1), 0);
  CHECK(state().launches.back().stream == stream.handle());
}

TEST_CASE("borrowing and a cached launch neither allocate nor wait") {
  const Tensor x = on_gpu(0);
  const Stream stream = Stream::create();
  const auto launch = [&] {
    move_one[1].stream(stream.handle())(x, Tensor::borrow(x.data(), {1}, f32), 0);
  };
  launch();
  state().launches.reserve(state().launches.size() + 1);
  const auto counts = [] {
    return std::array<std::size_t, 4>{heap_allocations, stats().traces,
                                      std::size_t(state().allocations),
                                      std::size_t(state().synchronisations)};
  };
  const auto before = counts();
  launch();
  const auto after = counts();
  CHECK(after == before);
}

TEST_CASE("programmatic dependent launch can be turned off") {
  move_one[1].pdl(false)(on_gpu(0), on_gpu(0), 0);
  CHECK_FALSE(state().launches.back().pdl);
  CHECK(state().launches.back().shared_bytes == 1);
  const ScopedSettings scope([](Settings& changed) { changed.pdl = false; });
  move_one[1](on_gpu(0), on_gpu(0), 0);
  CHECK_FALSE(state().launches.back().pdl);
}

TEST_CASE("a grid past the GPU's limit is refused, and an empty one is not launched") {
  const std::size_t before = state().launches.size();
  CHECK_ERROR((move_one[{1, 65536, 1}](on_gpu(0), on_gpu(0), 0)), "axis 1", "65536", "65535");
  move_one[0](on_gpu(0), on_gpu(0), 0);
  CHECK(state().launches.size() == before);
}

TEST_CASE("a GPU newer than LLVM gets portable PTX") {
  move_one[1](on_gpu(2), on_gpu(2), 1);
  CHECK_HAS(state().assembled.back(), ".target sm_121\n");
}

TEST_CASE("a driver older than the PTX is named with both versions") {
  state().newest_ptx = 84;
  CHECK_ERROR(move_one[1](on_gpu(3), on_gpu(3), 2), "PTX 8.7", "CUDA 12.8", "CUDA 12.4");
  state().newest_ptx = 90;
  move_one[1](on_gpu(3), on_gpu(3), 2);
  CHECK(state().launches.back().current_gpu == 3);
}

TEST_CASE("like GPUs share a cubin, and one that the driver refuses is made again") {
  for (const int tag : {3, 4}) move_one[1](on_gpu(0), on_gpu(0), tag);
  const std::size_t assembled = state().assembled.size();
  const std::uint64_t compiles = stats().compiles;
  move_one[1](on_gpu(5), on_gpu(5), 3);
  CHECK(state().assembled.size() == assembled);
  state().cubin_format = 'B';
  move_one[1](on_gpu(5), on_gpu(5), 4);
  CHECK(state().assembled.size() == assembled + 1);
  CHECK(state().launches.back().loaded_on_gpu == 5);
  CHECK(stats().compiles == compiles);
}

TEST_CASE("an error that ends the use of a GPU is a DeviceError, and discards no cubin") {
  for (const int code : {226, 700, 721, 810, 911}) {
    move_one[1](on_gpu(0), on_gpu(0), code);
    const std::size_t assembled = state().assembled.size();
    state().load_error = code;
    CHECK_THROWS_AS(move_one[1](on_gpu(5), on_gpu(5), code), DeviceError);
    state().load_error = 0;
    CHECK(state().assembled.size() == assembled);
  }
}

KILN_KERNEL(own_ptx, Ptr x) { store(x, inline_ptx("no such instruction;", {}, load(x))); }

TEST_CASE("PTX that the driver refuses is Kiln's fault, unless some of it is the user's") {
  state().refuses_ptx = true;
  CHECK_THROWS_AS(own_ptx[1](on_gpu(0)), KernelError);
  CHECK_THROWS_AS(move_one[1](on_gpu(0), on_gpu(0), 5), InternalError);
  CHECK_ERROR(move_one[1](on_gpu(0), on_gpu(0), 5), "a fault in Kiln",
              "move_one(x=f32, y=f32, TAG=5) for sm_90");
  state().refuses_ptx = false;
}

TEST_CASE("under KILN_MAX_ARCH, an entry gets no cubin of the newer GPU") {
  const Children children;
  for (const auto& [architecture, has_cubin] :
       {std::pair{"KILN_MAX_ARCH=8.0", false}, {"KILN_MAX_ARCH=sm_90a", true}}) {
    children.command({"clear"});
    children.run({}, {architecture, "LD_LIBRARY_PATH=" + library_directory() + "/../stand_in"});
    const std::string listed = children.command({"list", "--json"});
    CHECK_HAS(listed, "twice");
    CHECK((listed.find("registers") != std::string::npos) == has_cubin);
  }
}

TEST_CASE("GPUs that are too old or missing are refused") {
  CHECK_ERROR(on_gpu(4), "sm_70", "sm_75");
  CHECK_ERROR(on_gpu(9), "no cuda:9");
  CHECK(devices().size() == 8);
}

}  // namespace
}  // namespace kiln::test
