// Fresh and forked processes.
#include "tests/support/child.h"

namespace kiln::test {
namespace {

COMPILED_TEST("three processes make one entry and hit it twice") {
  const Children children;
  CHECK_HAS(children.run(), "right compiles=1 disk_hits=0");
  CHECK_HAS(children.run(), "right compiles=0 disk_hits=1");
  CHECK_HAS(children.run(), default_device().is_gpu()
                                ? "right compiles=0 disk_hits=1 compiler=false"
                                : "right compiles=0 disk_hits=1 compiler=true driver=false");
  CHECK(children.entries().size() == 1);
}

COMPILED_TEST("a kernel compiled in a parent is launched in its forked child") {
  CHECK_HAS(
      Children().run({"compile=" + default_device().target(), "fork", "launch"}, {"KILN_CACHE=0"}),
      "right compiles=1");
}

DEVICE_TEST("a child forked after a launch works on the host, and is told why not on a GPU") {
  const std::string output = Children().run({"launch", "fork", "launch"});
  CHECK_HAS(output.substr(output.find('\n')), default_device().is_gpu() ? "forked" : "right");
}

/// Ends the output with "exit N".
std::string run_to_exit(const std::vector<std::string>& steps) {
  // A forked child has lost the other threads, so whatever they held would be reported as leaked.
  const bool forks = std::ranges::count(steps, "fork") != 0;
  return Children().run(
      steps, {"KILN_CACHE=0", fmt::format("LSAN_OPTIONS=detect_leaks={:d}", !forks), "sh", "-c",
              R"("$0" "$@"; echo exit $?)"});
}

TEST_CASE("a child that is forked while another thread compiles or tunes can use that variant") {
  const ScopedSettings on_host([](Settings& changed) { changed.device = Device::cpu(); });
  for (const char* linger : {"linger=0", "linger=400"}) {
    const std::string output =
        run_to_exit({"background=100000", linger, "fork", "slow=400", "crowd=2", "launch"});
    CHECK_HAS(output, "exit 0");
    CHECK(output.find("wrong") == std::string::npos);
  }
}

DEVICE_TEST("main may return while another thread compiles and launches") {
  for (const char* linger : {"linger=0", "linger=150", "linger=600"})
    CHECK(run_to_exit({"launch", "background=100000000", linger}).ends_with("\nexit 0\n"));
}

DEVICE_TEST("a static destructor may compile and launch") {
  for (const auto& steps : {std::vector<std::string>{"at-exit"}, {"slow=2", "at-exit"}}) {
    const std::string output = run_to_exit(steps);
    CHECK_HAS(output, "right");
    CHECK_HAS(output, "exit 0");
    CHECK(output.find("wrong") == std::string::npos);
  }
}

TEST_CASE("a setting that cannot be read is named") {
  CHECK_HAS(Children().run({}, {"KILN_PDL=maybe"}), "KILN_PDL: 'maybe' is not a switch");
  CHECK_HAS(Children().run({}, {"KILN_DEVICE=tpu"}), "KILN_DEVICE: 'tpu' is not a device");
  CHECK_HAS(Children().run({}, {"KILN_CACHE_MAX_SIZE=lots"}),
            "KILN_CACHE_MAX_SIZE: 'lots' is not a size");
  CHECK_HAS(Children().run({}, {"KILN_LOG=loud"}), "KILN_LOG: 'loud' is not a log level");
}

}  // namespace
}  // namespace kiln::test
