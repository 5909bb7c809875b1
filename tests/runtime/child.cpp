// Scenarios that need a process of their own. Each prints what happened.
#include <fmt/format.h>
#include <kiln/kiln.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iostream>
#include <sstream>

using namespace kiln;

namespace {

KILN_KERNEL(twice, Ptr x, Index n, int BLOCK_SIZE) {
  auto offsets = program_id(0) * BLOCK_SIZE + arange(0, BLOCK_SIZE);
  store(x + offsets, 2 * load(x + offsets, offsets < n), offsets < n);
}

void launch() {
  constexpr int n = 200'000;
  const Tensor x = Tensor::full({n}, 3, f32);
  twice[cdiv(n, 1024)](x, n, 1024);
  std::stringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  const auto loaded = [&](const char* name) { return maps.str().find(name) != std::string::npos; };
  std::cout << fmt::format("{} compiles={} disk_hits={} compiler={} driver={}",
                           x.to_vector<float>() == std::vector<float>(n, 6) ? "right" : "wrong",
                           stats().compiles, stats().disk_hits, loaded("libkiln_compiler"),
                           loaded("libcuda"))
            << '\n'
            << std::flush;
}

int guarded(void (*scenario)()) {
  try {
    scenario();
    return 0;
  } catch (const Error& error) {
    std::cout << "error: " << error.what() << '\n' << std::flush;
    return 1;
  }
}

int launch_in_child() {
  if (fork() == 0) _exit(guarded(launch));
  int status = 0;
  wait(&status);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 2;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.empty()) return guarded(launch);
  if (arguments[0] == "launch-then-fork") return guarded(launch) + launch_in_child();
  twice.compile({{f32, {}, 1024}, arguments.at(1)});
  return arguments[0] == "compile-then-fork" ? launch_in_child() : 0;
}
