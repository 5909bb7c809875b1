// A server that may not compile, or may not wait for a compile, runs generic variants.
#include "tests/support/child.h"

namespace kiln::test {
namespace {

/// The count in each line of a server's output.
std::vector<int> counts_of(const std::string& name, const std::string& output) {
  std::vector<int> counts;
  for (std::size_t at = 0; (at = output.find(name + "=", at)) != std::string::npos; ++at)
    counts.push_back(std::stoi(output.substr(at + name.size() + 1)));
  return counts;
}

COMPILED_TEST("serving: after warm, a frozen softmax takes every length") {
  const Children children;
  CHECK_HAS(children.serve({"softmax=5,5,1"}, {"KILN_CACHE_FROZEN=1"}),
            "kiln cache warm softmax.rows");
  CHECK_HAS(children.command({"warm", "softmax"}), "exit 0");
  CHECK_HAS(children.serve({"softmax=1,2048,23"}, {"KILN_CACHE_FROZEN=1"}), "wrong=0 compiles=0");
  const std::string output =
      children.serve({"softmax=7,7,1", "softmax=7,7,1"}, {"KILN_CACHE_FROZEN=1"});
  CHECK(counts_of("fallbacks", output) == std::vector{1, 2});
}

COMPILED_TEST("serving: an exported run serves the lengths that it did not see") {
  const Children maker;
  maker.serve({"softmax=1,2048,2047"});
  const std::string bundle = maker.directory / "kernels.tar";
  CHECK_HAS(maker.command({"export", bundle}), "generic variants");
  const std::string output =
      Children().serve({"softmax=2048,2048,1", "softmax=2,2047,89"},
                       {"KILN_CACHE_FROZEN=1", "KILN_CACHE_SOURCES=" + bundle});
  CHECK(counts_of("wrong", output) == std::vector{0, 0});
  CHECK(counts_of("fallbacks", output).at(0) == 0);
  const int fallbacks = counts_of("fallbacks", output).at(1);
  // On `cpu`, the variant for 2048 also serves some lengths from 1025 on.
  CHECK((default_device() == Device::cpu() ? fallbacks >= 12 : fallbacks == 23));
}

COMPILED_TEST("serving: after one warm, random frozen calls neither miss nor err") {
  const bool is_gpu = default_device().is_gpu();
  const Children children;
  std::vector<std::string> warm{"warm", "--dtype", "bf16"};
  if (!is_gpu) warm.insert(warm.end(), {"rms_norm", "bias_gelu", "linear", "sum"});
  const std::string warmed = children.command(warm);
  INFO(warmed);
  CHECK((warmed.ends_with("exit 0\n") && warmed.find("skipped") == std::string::npos));
  const std::string output =
      children.serve({is_gpu ? "names=*" : "names=@(rms_norm|bias_gelu|linear|sum)",
                      fmt::format("calls={}", setting("KILN_TEST_CALLS", is_gpu ? 1000 : 60))},
                     {"KILN_CACHE_FROZEN=1", is_gpu ? children.without_compiler() : "KILN_LOG=0"});
  CHECK_HAS(output, is_gpu ? "wrong=0 compiles=0 compiler=false" : "wrong=0 compiles=0");
}

COMPILED_TEST("serving: the background compiles what generic variants stand in for") {
  const Children children;
  const std::vector<std::string> on{"KILN_COMPILE_IN_BACKGROUND=1", "sh", "-c",
                                    R"("$0" "$@"; echo exit $?)"};
  // A product's tuning result is looked up before its code is.
  std::string output =
      children.serve({"decode=5", "wait", "decode=5", "wait", "decode=5", "capture=300"}, on);
  CHECK(counts_of("wrong", output) == std::vector{0, 0, 0, 0});
  const std::vector<int> fallbacks = counts_of("fallbacks", output);
  REQUIRE(fallbacks.size() == 4);
  CHECK(fallbacks[0] >= 4);
  CHECK(fallbacks[2] == fallbacks[1]);
  CHECK(fallbacks[3] > fallbacks[2]);

  // It ends, and on the host it forks, while the background is at work.
  CHECK(children.serve({"decode=9,40,70,1000"}, on).ends_with("exit 0\n"));
  if (default_device().is_gpu()) return;
  output = children.serve(
      {"decode=130,2000", "fork", "decode=2000", "wait", "decode=2000", "wait", "decode=2000"}, on);
  CHECK(counts_of("wrong", output) == std::vector{0, 0, 0, 0});
  CHECK(counts_of("fallbacks", output).at(3) == counts_of("fallbacks", output).at(2));
}

COMPILED_TEST("in the background, a block kernel starts with the variant that assumes nothing") {
  const Children children;
  const std::string output =
      children.run({"launch", "wait", "launch"}, {"KILN_COMPILE_IN_BACKGROUND=1"});
  CHECK(counts_of("fallbacks", output) == std::vector{1, 1});
  CHECK_HAS(output, "right compiles=2");
}

}  // namespace
}  // namespace kiln::test
