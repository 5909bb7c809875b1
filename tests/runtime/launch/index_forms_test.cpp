// Which variant a launch takes, and what it computes on the host.
#include <kiln/cache.h>

#include <cfenv>

#include "runtime/launch/variant_guard.h"
#include "tests/support/testing.h"

namespace kiln::test {
namespace {

KILN_KERNEL(copy_heads, Ptr x, Ptr scale, Ptr y, Index heads, Index size) {
  const Value offsets = (program_id(0) * heads + program_id(1)) * size + arange(0, 256);
  store(y + offsets, load(x + offsets) * load(scale));
}

KILN_KERNEL(add_channels, Ptr x, Ptr bias, Index size, Index channels) {
  const Value offsets = program_id(0) * 256 + arange(0, 256);
  store(x + offsets, load(x + offsets) + load(bias + offsets / size % channels));
}

KILN_KERNEL(clear_tile, Ptr x, Index row_stride, Index column_stride) {
  store(x + expand_dims(arange(0, 32), 1) * row_stride +
            expand_dims(arange(0, 32), 0) * column_stride,
        0);
}

KILN_KERNEL(seeded, Ptr y, Index size, Index seed) {
  const Value offsets = program_id(0) * 256 + arange(0, 256);
  store(y + offsets, rand(seed, offsets / size));
}

/// The pointers are `bf16` at the addresses given, and come first.
std::string choice(const Kernel& kernel, const std::vector<std::int64_t>& arguments,
                   std::int64_t programs = 4) {
  std::vector<Binding> bindings;
  for (const Parameter& parameter : kernel.definition().parameters)
    bindings.push_back(parameter.kind == Parameter::Kind::pointer ? Binding(bf16) : Binding());
  const std::vector<std::uint64_t> words(arguments.begin(), arguments.end());
  const auto [alignment, indices] =
      VariantGuard(kernel.trace(bindings)).choose(words, programs, Alignment::full);
  return fmt::format("{} {}", to_string(alignment), to_string(indices));
}

TEST_CASE("a launch is aligned if the steps between its rows are whole vectors") {
  CHECK(choice(copy_heads, {0, 0, 0, 12, 64}) == "full wide");
  CHECK(choice(copy_heads, {0, 0, 0, 12, 1000}) == "full wide");
  CHECK(choice(copy_heads, {0, 0, 0, 16, 60}) == "pointers wide");
  CHECK(choice(copy_heads, {0, 2, 0, 12, 64}) == "full wide");
  CHECK(choice(copy_heads, {0, 0, 2, 12, 64}) == "none wide");
}

TEST_CASE("a launch is narrow if all of its index arithmetic fits in 32 bits") {
  CHECK(choice(add_channels, {0, 0, 64, 3}) == "full regular");
  CHECK(choice(add_channels, {0, 0, 49, 3}) == "full narrow");
  CHECK(choice(add_channels, {2, 0, 64, 3}) == "none narrow");
  CHECK(choice(add_channels, {0, 0, 64, -3}) == "full wide");
  CHECK(choice(add_channels, {0, 0, 64, 3}, 1 << 23) == "full regular");
  CHECK(choice(add_channels, {0, 0, 64, 3}, (1 << 23) + 1) == "full wide");
  CHECK(choice(clear_tile, {0, 64, 1}) == "full regular");
  CHECK(choice(clear_tile, {0, 1, 64}) == "full narrow");
  CHECK(choice(clear_tile, {0, 1 << 27, 1}) == "full wide");
  CHECK(choice(seeded, {0, 64, INT64_MIN}) == "full regular");
}

COMPILED_TEST("a kernel that is compiled ahead serves every size") {
  const Tensor x = Tensor::zeros({256}, f64);
  const Tensor bias = Tensor::from({1, 2}, f64);
  add_channels.compile({{f64, f64, {}, {}}, default_device().target()});
  const std::int64_t compiles = stats().compiles;
  for (const int size : {128, 129, -128}) add_channels[1](x, bias, size, 1);
  CHECK(Values(x) == Values(256, 3.0));
  CHECK(stats().compiles == compiles);
}

COMPILED_TEST("a frozen process takes a variant that assumes less") {
  const Tensor x = Tensor::zeros({256}, i16);
  const Tensor bias = Tensor::from({1, 2}, i16);
  add_channels[1](x, bias, 255, 2);
  const ScopedSettings frozen([](Settings& changed) { changed.frozen = true; });
  add_channels[1](x, bias, 128, 2);
  CHECK(Values(x.slice(0, 127, 129)) == Values{2, 3});
  CHECK_THROWS_AS(add_channels[1](x, bias, -128, 1), CacheMiss);
}

KILN_KERNEL(corrected, Ptr y, Scalar rate, Scalar beta, Index step, Index period) {
  store(y, rate / (1 - pow(beta, step)));
  store(y + 1, cast(rate, f32) / cast(num_programs(0) * 3, f32));
  store(y + 2, step / period);
}

DEVICE_TEST("what the host computes for a launch has the language's own results") {
  const Tensor y = Tensor::empty({3}, f64);
  std::fesetround(FE_DOWNWARD);
  corrected[1](y, 1.0, 0.5, 2, 0);
  std::fesetround(FE_TONEAREST);
  CHECK(Values(y) == Values{4.0 / 3, 1.0F / 3, 0});
  const Graph graph = Graph::capture([&] { corrected[2](y, 7.0, 0.5, 3, -2); });
  graph.replay();
  CHECK(Values(y) == Values{8, 7.0F / 6, -1});
}

}  // namespace
}  // namespace kiln::test
