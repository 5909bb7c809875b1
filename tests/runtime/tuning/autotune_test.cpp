#include <future>

#include "tests/support/child.h"

namespace kiln::test {
namespace {

KILN_KERNEL(leaky, Ptr x, Index n, Scalar slope, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  auto v = load(x + offsets, offsets < n);
  store(x + offsets, where(v > 0, v, v * slope), offsets < n);
}

// Run twice on the same memory, it would write far outside `log`.
KILN_KERNEL(append, Ptr cursor, Ptr next, Ptr log, int LANES) {
  auto position = load(cursor);
  store(log + position + arange(0, LANES), 7, arange(0, LANES) == 0);
  store(next, position + (std::int64_t{1} << 40));
}

KILN_KERNEL(busy, Ptr x, int STEPS) {
  auto offsets = program_id(0) * 1024 + arange(0, 1024);
  auto v = load(x + offsets);
  for (int i = 0; i < STEPS; ++i) v = sin(v);
  store(x + offsets, v);
}

auto blocks_of(std::int64_t n) {
  return [n](const Config& config) { return cdiv(n, config["BLOCK_SIZE"]); };
}

/// Counts tuning runs, with nothing remembered from another test.
struct Fresh {
  std::uint64_t tunings() const { return stats().tunings - before; }

  ScopedSettings no_disk{[](Settings& changed) { changed.disk_cache = false; }};
  std::uint64_t before = stats().tunings;
};

COMPILED_TEST("a candidate with an empty grid does not win") {
  const Fresh fresh;
  const Autotuned tuned(leaky, {{{"BLOCK_SIZE", 256}}, {{"BLOCK_SIZE", 4096}}});
  const Tensor x = Tensor::full({2048}, -8, f32);
  const auto grid = [](const Config& config) { return 2048 / config["BLOCK_SIZE"]; };
  tuned[grid](x, 2048, 0.5);
  CHECK(Values(x) == Values(2048, -4));
}

DEVICE_TEST("a kernel that is tuned in place is applied once") {
  const Fresh fresh;
  const Autotuned tuned(leaky, Config::all({{"BLOCK_SIZE", {128, 512}}, {"num_warps", {1, 4}}}));
  const Tensor x = Tensor::from({-8, 4}, f32);
  tuned[blocks_of(2)](x, 2, 0.5);
  CHECK(Values(x) == Values{-4, 4});
  CHECK(fresh.tunings() == (default_device() == Device::interpreter() ? 0 : 1));
}

COMPILED_TEST("each trial finds memory as the launch does, also through an alias") {
  const Fresh fresh;
  const Autotuned tuned(append, Config::all({{"LANES", {1, 2, 4}}}));
  const Tensor cursor = Tensor::from({1}, i64);
  const Tensor log = Tensor::zeros({2}, f32);
  tuned[1](cursor, cursor, log);
  CHECK(Values(log) == Values{0, 7});
  CHECK(Values(cursor) == Values{1 + 0x1p40});
  CHECK(fresh.tunings() == 1);
}

COMPILED_TEST("the candidate with a hundredth of the work wins") {
  const Fresh fresh;
  const Autotuned tuned(busy, Config::all({{"STEPS", {100, 0, 101}}}));
  CHECK(tuned[8](Tensor::full({8, 1024}, 1, f32))["STEPS"] == 0);
}

COMPILED_TEST("tuning is for each dtype and size bucket, and once for many threads") {
  const Fresh fresh;
  const Autotuned tuned(leaky, Config::all({{"BLOCK_SIZE", {128, 512}}}));
  const auto run = [&, device = default_device()](int n, DType dtype) {
    const Tensor x = Tensor::full({n}, -2, dtype, device);
    tuned[blocks_of(n)].stream(Stream::create(device))(x, n, 0.5);
    return Values(x) == Values(n, -1.0);
  };
  std::vector<std::future<bool>> runs;
  for (int n = 1100; n <= 1200; n += 25)
    runs.push_back(std::async(std::launch::async, run, n, f32));
  for (auto& result : runs) CHECK(result.get());
  CHECK(run(0, f32));
  CHECK(fresh.tunings() == 1);
  CHECK(run(2049, f32));
  CHECK(run(1100, f16));
  CHECK(fresh.tunings() == 3);
}

COMPILED_TEST("a second process times and compiles nothing") {
  const Children children;
  const std::string first = children.run({"tuned"});
  CHECK_HAS(first, "right compiles=2");
  CHECK_HAS(first, "tunings=1");
  const std::string second = children.run({"tuned"});
  CHECK_HAS(second, "right compiles=0 disk_hits=1");
  CHECK_HAS(second, "tunings=0");
  CHECK_HAS(children.command({"list"}), "tuned for n<=2048");
  std::filesystem::resize_file(children.entries(".tune").at(0), 50);
  CHECK_HAS(children.run({"tuned"}), "tunings=1");
}

DEVICE_TEST("a candidate that does not fit is skipped") {
  const Fresh fresh;
  const Tensor x = Tensor::full({300}, -2, f32);
  const Config too_large{{"BLOCK_SIZE", 1 << 24}};
  const Config too_many_warps{{"BLOCK_SIZE", 128}, {"num_warps", 64}};
  const Autotuned tuned(leaky,
                        {too_large, too_many_warps, {{"BLOCK_SIZE", 64}}, {{"BLOCK_SIZE", 256}}});
  const auto grid = [](const Config& config) {
    return Grid(cdiv(300, config["BLOCK_SIZE"]),
                config["BLOCK_SIZE"] == 64 ? std::int64_t{1} << 40 : 1);
  };
  CHECK(tuned[grid](x, 300, 0.5)["BLOCK_SIZE"] == 256);
  CHECK(Values(x) == Values(300, -1.0));
  CHECK_ERROR(Autotuned(leaky, {too_large, too_many_warps})[blocks_of(300)](x, 300, 0.5),
              "no candidate of leaky(x=f32)", "BLOCK_SIZE=16777216: ", "num_warps=64: ");
}

COMPILED_TEST("a capture, or the setting, takes the default and times nothing") {
  const Fresh fresh;
  const Autotuned tuned(busy, Config::all({{"STEPS", {50, 0}}}));
  const Tensor x = Tensor::full({8, 1024}, 1, f32);
  const Graph graph = Graph::capture([&] { CHECK(tuned[8](x)["STEPS"] == 50); });
  CHECK(fresh.tunings() == 0);
  graph.replay();
  CHECK(Values(x)[0] < 0.3);

  CHECK(tuned[8](x)["STEPS"] == 0);
  Graph::capture([&] { CHECK(tuned[8](x)["STEPS"] == 0); });
  const ScopedSettings pinned([](Settings& changed) { changed.autotune = false; });
  CHECK(tuned[8](x)["STEPS"] == 50);
}

TEST_CASE("mistakes in candidates and arguments are named") {
  CHECK_ERROR(Autotuned(leaky, {}), "autotune_test.cpp", "needs a candidate");
  CHECK_ERROR(Autotuned(leaky, {{{"BLOCK", 128}}}), "'BLOCK'", "int BLOCK_SIZE");
  CHECK_ERROR(Autotuned(leaky, {{{"n", 128}}}), "'n'", "constant");
  CHECK_ERROR(Autotuned(leaky, {{{"BLOCK_SIZE", 1.5}}}), "'BLOCK_SIZE' takes an integer");
  CHECK_ERROR(Autotuned(leaky, {{{"BLOCK_SIZE", 1}, {"BLOCK_SIZE", 2}}}), "twice");
  CHECK_ERROR(Autotuned(leaky, {{{"BLOCK_SIZE", 128}}, {{"num_warps", 4}}}), "only some");
  CHECK_ERROR(Autotuned(leaky, {{{"BLOCK_SIZE", 128}}}, {"slope"}), "the size 'slope'");
  const Autotuned tuned(leaky, {{{"BLOCK_SIZE", 128}}});
  const Tensor x = Tensor::zeros({1}, f32, Device::cpu());
  CHECK_ERROR(tuned[1](x, 1, 0.5, 128), "autotune_test.cpp", "takes 3 arguments", "not 4");
  CHECK_ERROR(tuned[blocks_of(1)](x, x, 0.5), "autotune_test.cpp", "'n' takes a number");
  CHECK_ERROR(tuned[([](const Config& config) { return config["BLOCK"]; })](x, 1, 0.5),
              "no 'BLOCK'", "BLOCK_SIZE");
}

}  // namespace
}  // namespace kiln::test
