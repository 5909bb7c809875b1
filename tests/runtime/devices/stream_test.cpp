// Streams, events and graphs.
#include "tests/support/testing.h"

namespace kiln::test {
namespace {

KILN_KERNEL(add_reversed, Ptr x, Ptr y, Index n, int STEP) {
  auto offsets = program_id(0) * 1024 + arange(0, 1024);
  store(y + offsets, load(x + (n - 1 - offsets), offsets < n) + STEP, offsets < n);
}

KILN_KERNEL(add_forward, Ptr x, Ptr y, Index n) {
  auto offsets = program_id(0) * 1024 + arange(0, 1024);
  store(y + offsets, load(x + offsets, offsets < n) + 1, offsets < n);
}

/// The first programs of each launch read what the last ones of a launch before it wrote.
void add_three(const Tensor& x, const Tensor& scratch) {
  const std::int64_t n = x.numel();
  add_reversed[cdiv(n, 1024)](x, scratch, n, 1);
  add_forward[cdiv(n, 1024)](scratch, scratch, n);
  add_reversed[cdiv(n, 1024)](scratch, x, n, 1);
}

std::vector<int> sizes() {
  return default_device().is_gpu() ? std::vector{5000, 1 << 18, 1 << 22} : std::vector{5000};
}

DEVICE_TEST("a launch sees what the launch, fill or copy before it wrote") {
  for (const int n : sizes()) {
    const Tensor x = Tensor::empty({n}, i32);
    const Tensor scratch = Tensor::empty_like(x);
    const Tensor total = Tensor::zeros({n}, i32);
    for (int round = 0; round < 30; ++round) {
      x.fill(-1000);
      add_three(x, scratch);
      x.copy_from(total);
      add_three(x, scratch);
      total.copy_from(x);
    }
    CHECK(Values(total) == Values(n, 90));
  }
}

DEVICE_TEST("a launch sees what another stream wrote before an event") {
  const std::array streams{Stream::create(), Stream::create()};
  for (const int n : sizes()) {
    const Tensor x = Tensor::zeros({n}, i32);
    const Tensor scratch = Tensor::empty_like(x);
    for (int round = 0; round < 30; ++round) {
      const Stream& stream = streams[round % 2];
      const StreamGuard guard(stream);
      add_forward[1](scratch, scratch, 0);  // A launch that the next could overlap with.
      stream.wait(streams[1 - round % 2].record());
      add_three(x, scratch);
    }
    streams[1].record().synchronize();
    CHECK(Values(x) == Values(n, 90));
  }
}

DEVICE_TEST("guards nest") {
  const Stream outer = Stream::create();
  const StreamGuard outer_guard(outer);
  {
    const Stream inner = Stream::create();
    const StreamGuard inner_guard(inner);
    CHECK(Stream::current().handle() == inner.handle());
  }
  CHECK(Stream::current().handle() == outer.handle());
  CHECK(Stream(outer).device() == default_device());
}

DEVICE_TEST("a graph records a cold kernel without running it, and replays") {
  const Tensor x = Tensor::zeros({3000}, f32);
  std::optional<Tensor> y;
  const Graph graph = Graph::capture([&] {
    const Tensor scratch = Tensor::zeros({3000}, f32);
    add_reversed[3](x, scratch, 3000, 77);
    x.copy_from(scratch);
    y = ops::relu(scratch);
  });
  CHECK(Values(x) == Values(3000, 0));
  graph.replay();
  graph.replay(Stream::create());
  CHECK(Values(*y) == Values(3000, 154));
  x.fill(-100);
  graph.replay();
  CHECK(Values(*y) == Values(3000, 0));
}

DEVICE_TEST("a chain of launches keeps its order in a graph") {
  for (const int n : sizes()) {
    const Tensor x = Tensor::zeros({n}, i32);
    const Tensor scratch = Tensor::empty_like(x);
    const Graph graph = Graph::capture([&] {
      for (int i = 0; i < 10; ++i) add_three(x, scratch);
    });
    for (int i = 0; i < 10; ++i) graph.replay();
    CHECK(Values(x) == Values(n, 300));
  }
}

DEVICE_TEST("a failed capture leaves the device usable") {
  const Tensor x = Tensor::from({-1, 1}, f32);
  CHECK_ERROR(Graph::capture([&] { ops::relu(x).to_vector<float>(); }),
              "while a graph is captured");
  CHECK_ERROR(Graph::capture([] { Graph::capture([] {}); }), "do not nest");
  CHECK(Values(ops::relu(x)) == Values{0, 1});
}

}  // namespace
}  // namespace kiln::test
