#include "runtime/devices/host/cpu_backend.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "dsl/format.h"
#include "runtime/cache/code_cache.h"
#include "runtime/cache/compiler_library.h"
#include "runtime/devices/host/fibers.h"
#include "runtime/devices/host/float_environment.h"
#include "runtime/devices/host/host_backend.h"
#include "runtime/devices/host/thread_pool.h"

namespace kiln {
namespace {

/// A standard level of features rather than this very processor, so that hosts can share a cache.
std::string host_target() {
#ifdef __x86_64__
  unsigned eax = 0, ebx = 0, basic = 0, extended = 0, edx = 0;
  __get_cpuid(1, &eax, &ebx, &basic, &edx);
  __get_cpuid(0x80000001, &eax, &ebx, &extended, &edx);
  constexpr unsigned wanted = bit_FMA | bit_F16C | bit_MOVBE;
  const bool level_3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
                       __builtin_cpu_supports("bmi2") && (basic & wanted) == wanted &&
                       (extended & bit_LZCNT) != 0;
  return level_3 ? "x86-64-v3" : "x86-64";
#else
  return "generic";
#endif
}

class CpuExecutable : public Executable {
 public:
  CpuExecutable(const Recipe& recipe, const Entry& entry)
      : name_(recipe.definition.name),
        num_threads_(32 * entry.info.num_warps),
        synchronises_(entry.info.synchronises),
        chunk_(std::max<std::int64_t>(
            elements_per_chunk / std::max<std::int64_t>(recipe.trace->largest_tile(), num_threads_),
            1)) {
    std::string error;
    kernel_ = compiler_library().load_host_code(entry.code, entry.info.symbol, error);
    if (kernel_ == nullptr)
      fail<InternalError>("the code of the kernel '{}' could not be loaded: {}", name_, error);
  }

  void launch(const Launch& launch) const override {
    const auto [x, y, z] = launch.grid.size;
    for (std::int64_t layer = 0; layer < z;) {
      // As many layers at a time as can be counted in 63 bits.
      const std::int64_t layers = std::min(z - layer, INT64_MAX / 2 / (x * y));
      parallel_for(x * y * layers, chunk_, [&](std::int64_t begin, std::int64_t end) {
        const DefaultFloatEnvironment environment;
        for (std::int64_t i = begin; i < end; ++i)
          run(launch, {i % x, i / x % y, layer + i / (x * y)});
      });
      layer += layers;
    }
  }

 private:
  /// Enough work to be worth waking a thread for.
  static constexpr std::int64_t elements_per_chunk = 1 << 15;

  void run(const Launch& launch, const std::array<std::int64_t, 3>& id) const {
    HostProgram program{};
    std::ranges::copy(id, program.id);
    std::ranges::copy(launch.grid.size, program.count);
    if (synchronises_) {
      run_on_fibers(kernel_, launch.words.data(), program, num_threads_);
    } else {
      for (std::uint32_t thread = 0; thread < num_threads_; ++thread)
        kernel_(launch.words.data(), &program, thread);
    }
    if (program.failure != nullptr) {
      fail_in_kernel(
          name_, launch.grid.location,
          fmt::format("device_assert in program ({}): {}", fmt::join(id, ", "), program.failure));
    }
    if (program.misaligned != 0) {
      fail_in_kernel(name_, launch.grid.location,
                     fmt::format("program ({}) used a misaligned address, which faults on a GPU; "
                                 "the interpreter device names the line",
                                 fmt::join(id, ", ")));
    }
  }

  std::string name_;
  HostKernel kernel_ = nullptr;
  std::uint32_t num_threads_;
  bool synchronises_;
  std::int64_t chunk_;
};

class CpuBackend : public HostBackend {
 public:
  std::string description() const override {
    return fmt::format("{}, {} threads", target(), available_processors());
  }
  std::string target() const override { return host_target(); }
  int num_processors() const override { return static_cast<int>(available_processors()); }

  std::shared_ptr<const Executable> load(const Recipe& recipe) override {
    return loaded_.get(describe(recipe), &recipe, [&](Entry& entry) {
      return Loaded{std::make_shared<CpuExecutable>(recipe, entry)};
    });
  }

  void preload(const EntryInfo& info) override {
    with_code(info, nullptr, [](Entry&) { return false; });
  }

 private:
  LoadedCode loaded_;
};

}  // namespace

Backend& cpu_backend() {
  static constinit CpuBackend backend;
  return backend;
}

}  // namespace kiln
