// Scenarios that need a process of their own. Each argument is a step, and prints what happened.
#include <fmt/format.h>
#include <kiln/kiln.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <map>
#include <sstream>
#include <thread>

#include "tests/runtime/child_kernels.h"

using namespace kiln;

namespace {

std::string write_fault;

bool is_mapped(const char* library) {
  std::stringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  return maps.str().find(library) != std::string::npos;
}

void report(bool right) {
  const Stats counts = stats();
  fmt::print("{} compiles={} disk_hits={} compiler={} driver={} tunings={} fallbacks={}\n",
             right ? "right" : "wrong", counts.compiles, counts.disk_hits,
             is_mapped("libkiln_compiler"), is_mapped("libcuda"), counts.tunings, counts.fallbacks);
  std::fflush(stdout);
}

/// Takes the offset of the first element.
void launch(const std::string& offset) {
  constexpr int n = 200'000;
  const int start = std::stoi("0" + offset);
  const Tensor x = Tensor::full({start + n}, 3, f32).slice(0, start, start + n);
  twice[cdiv(n, 1024)](x, n, 1024);
  report(x.to_vector<float>() == std::vector<float>(n, 6));
}

bool variants_are_right(int first, int count) {
  const Tensor x = Tensor::zeros({1}, i32);
  for (int i = first; i < first + count; ++i) add_constant[1](x, i);
  return x.to_vector<int>()[0] == count * (2 * first + count - 1) / 2;
}

bool tuned_is_right(int n) {
  const Tensor x = Tensor::full({n}, 3, f32);
  tuned_twice[([n](const Config& config) { return cdiv(n, config["BLOCK_SIZE"]); })](x, n);
  return x.to_vector<float>() == std::vector<float>(n, 6);
}

void launch_tuned(const std::string&) {
  bool right = true;
  for (int n = 1100; n <= 1200; n += 20) right = tuned_is_right(n) && right;
  report(right);
}

/// Threads that all want some of a few variants and tunings, each on a stream of its own.
void crowd(const std::string& count) {
  std::atomic<bool> right = true;
  std::vector<std::jthread> threads(std::stoi(count));
  for (int i = 0; std::jthread& thread : threads) {
    thread = std::jthread([&right, turn = i++] {
      const StreamGuard guard(Stream::create());
      if (!variants_are_right(turn % 8, 3) || !tuned_is_right(300 << turn % 3) ||
          ops::relu(Tensor::from({-1, turn}, i32)).to_vector<int>() != std::vector{0, turn})
        right = false;
    });
  }
  threads.clear();
  report(right);
}

/// Prints by how many KiB `work` raises the memory that the process holds.
template <class Work>
void report_growth(Work work) {
  const auto resident = [] {
    long total = 0;
    long pages = 0;
    std::ifstream("/proc/self/statm") >> total >> pages;
    return pages * sysconf(_SC_PAGESIZE) / 1024;
  };
  const long before = resident();
  const bool right = work();
  fmt::print("grew={} ", resident() - before);
  report(right);
}

/// Each launch allocates its result. The first tenth lets pools and queues reach their size.
void soak(const std::string& count) {
  Tensor x = Tensor::from({-1, 2}, i32);
  const auto repeat = [&](int times) {
    for (int i = 0; i < times; ++i) x = ops::relu(x);
    return x.to_vector<int>() == std::vector{0, 2};
  };
  repeat(std::stoi(count) / 10);
  report_growth([&] { return repeat(std::stoi(count)); });
}

KILN_KERNEL(stray, Ptr x) { store(x + (std::int64_t{1} << 42), 1); }

void fault(const std::string&) {
  stray[1](Tensor::zeros({1}, f32));
  default_device().synchronize();
}

KILN_KERNEL(excessive, Ptr x, int OPERATIONS, int ELEMENTS, int DEPTH, int RANK) {
  Value offsets = arange(0, ELEMENTS);
  for (int i = 1; i < RANK; ++i) offsets = expand_dims(offsets, 0);
  Value v = load(x + offsets);
  for (int i = 0; i < OPERATIONS; ++i) v = v * v;
  const std::function<void(int)> nest = [&](int depth) {
    if (depth == 0) return store(x + offsets, v);
    if_then(program_id(0) < depth, [&] { nest(depth - 1); });
  };
  nest(DEPTH);
}

/// Takes the four constants of `excessive`.
void exceed(const std::string& sizes) {
  std::vector<Binding> bindings{f32};
  std::istringstream words(sizes);
  for (std::int64_t size = 0; words >> size;) bindings.emplace_back(size);
  excessive.compile({bindings, "sm_90"});
}

void preload(const std::string& path) {
  const cache::Preloaded counts = cache::preload(path);
  fmt::print("loaded={} stale={} other={}\n", counts.loaded, counts.stale,
             counts.for_other_targets);
}

/// Throws unless that many launches in a row miss a frozen cache.
void miss(const std::string& count) {
  for (int i = 0; i < std::stoi(count); ++i) {
    try {
      variants_are_right(-1, 1);
    } catch (const CacheMiss&) {
      continue;
    }
    throw Error("a launch did not miss");
  }
}

/// The rest of the steps run in the child.
void fork_child(const std::string&) {
  if (fork() == 0) return void(alarm(60));
  int status = 0;
  wait(&status);
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 2);
}

KILN_KERNEL(sum_of_many, Ptr x, int TERMS) {
  Value total = arange(0, 256);
  for (int i = 0; i < TERMS; ++i) total = total + (total >> 40);
  store(x, sum(total));
}

/// It takes a while to compile, and on the host its threads are fibers.
bool slow_is_right(int terms) {
  const Tensor x = Tensor::zeros({1}, i32);
  sum_of_many[1](x, terms);
  return x.to_vector<int>()[0] == 255 * 128;
}

/// Leaves a thread at work on that many new variants, and returns once it has begun.
void work_in_background(const std::string& count) {
  const std::uint64_t traces = stats().traces;
  std::thread([count = std::stoi(count)] {
    for (int i = 0; i < count; ++i) {
      if (!slow_is_right(i == 0 ? 400 : i % 50) || !tuned_is_right(70'000)) std::abort();
    }
  }).detach();
  while (stats().traces == traces) std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
}

bool launches_at_exit = false;
extern const Elementwise tripled;

/// It is destroyed after the formula below, after the compiler, and after the thread's own objects.
const struct Last {
  ~Last() {
    if (!launches_at_exit) return;
    report(slow_is_right(3) && tripled(Tensor::from({2}, i32)).to_vector<int>()[0] == 6 &&
           ops::softmax(Tensor::from({1, 1}, f32)).to_vector<float>()[0] == 0.5F);
  }
} last;

KILN_ELEMENTWISE(tripled, Value x) { return 3 * x; }

/// Root may write anywhere, so a test of permissions has to stop being root.
void drop_root(const std::string&) {
  twice.emit({{f32, {}, 1024}, "sm_90"}, Stage::mlir);  // The compiler may be in a private folder.
  default_device().synchronize();
  if (geteuid() == 0 && seteuid(65534) != 0) throw Error("could not stop being root");
}

}  // namespace

/// Kiln's writes come here, so that one can fail halfway.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t write(int file, const void* bytes, std::size_t count) {
  const bool is_entry =
      std::string_view(static_cast<const char*>(bytes), count).starts_with("kiln-entry");
  if (!is_entry || write_fault.empty()) return syscall(SYS_write, file, bytes, count);
  syscall(SYS_write, file, bytes, count / 2);
  if (write_fault == "kill") raise(SIGKILL);
  errno = ENOSPC;
  return -1;
}

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(const std::string&)> steps{
      {"launch", launch},
      {"variants",
       [](const std::string& count) { report(variants_are_right(1, std::stoi(count))); }},
      {"growth",
       [](const std::string& count) {
         report_growth([&] { return variants_are_right(10'000, std::stoi(count)); });
       }},
      {"crowd", crowd},
      {"soak", soak},
      {"fault", fault},
      {"exceed", exceed},
      {"tuned", launch_tuned},
      {"compile", [](const std::string& target) { twice.compile({{f32, {}, 1024}, target}); }},
      {"preload", preload},
      {"freeze", [](const std::string&) { cache::freeze(); }},
      {"wait", [](const std::string&) { cache::wait_for_compiles(); }},
      {"fork", fork_child},
      {"misses", miss},
      {"background", work_in_background},
      {"slow", [](const std::string& terms) { report(slow_is_right(std::stoi(terms))); }},
      {"at-exit", [](const std::string&) { launches_at_exit = true; }},
      {"linger",
       [](const std::string& ms) {
         std::this_thread::sleep_for(std::chrono::milliseconds(std::stoi(ms)));
       }},
      {"drop-root", drop_root},
      {"write-fault", [](const std::string& fault) { write_fault = fault; }}};
  std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.empty()) arguments = {"launch"};
  try {
    for (const std::string& argument : arguments) {
      const std::size_t equals = argument.find('=');
      steps.at(argument.substr(0, equals))(
          equals == std::string::npos ? "" : argument.substr(equals + 1));
    }
  } catch (const Error& error) {
    fmt::print("{}: {}\n",
               dynamic_cast<const CacheMiss*>(&error) != nullptr ? "cache miss" : "error",
               error.what());
    return 1;
  }
}
