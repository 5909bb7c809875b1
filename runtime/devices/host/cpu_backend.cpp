#include "runtime/devices/host/cpu_backend.h"

#include "dsl/format.h"
#include "runtime/cache/code_cache.h"
#include "runtime/cache/compiler_library.h"
#include "runtime/devices/architecture.h"
#include "runtime/devices/host/fibers.h"
#include "runtime/devices/host/float_environment.h"
#include "runtime/devices/host/host_backend.h"
#include "runtime/support/threads.h"

namespace kiln {
namespace {

bool has_loop(const Region& region) {
  return std::ranges::any_of(region.nodes, [](const Node& node) {
    return node.op == Op::loop || node.op == Op::while_loop ||
           std::ranges::any_of(node.regions, has_loop);
  });
}

/// How many programs are enough work to wake a thread for. A loop may be any amount of work.
std::int64_t programs_per_chunk(const Trace& trace) {
  constexpr std::int64_t elements = 1 << 15;
  constexpr std::int64_t least_tile = 32;
  if (has_loop(trace.body)) return 1;
  return std::max<std::int64_t>(elements / std::max(trace.largest_tile(), least_tile), 1);
}

class HostExecutable : public Executable {
 public:
  HostExecutable(const Recipe& recipe, const Entry& entry)
      : name_(recipe.definition.name),
        is_emulated_(entry.info.target.starts_with(emulator_prefix)),
        num_threads_(is_emulated_ ? 32 * entry.info.num_warps : 1),
        synchronises_(entry.info.synchronises),
        tile_bytes_(is_emulated_ ? 0 : entry.info.needs.shared_bytes),
        chunk_(programs_per_chunk(*recipe.trace)) {
    std::string error;
    kernel_ = compiler_library().load_host_code(entry.code, entry.info.symbol, library_directory(),
                                                error);
    if (kernel_ == nullptr)
      fail<InternalError>("the code of the kernel '{}' could not be loaded: {}", name_, error);
  }

  void launch(const Launch& launch) const override {
    const auto [x, y, z] = launch.grid.size;
    for (std::int64_t layer = 0; layer < z;) {
      // As many layers at a time as can be counted in 63 bits.
      const std::int64_t layers = std::min(z - layer, INT64_MAX / 2 / (x * y));
      const std::int64_t count = x * y * layers;
      // Taking a range costs as much as a short program does.
      share_among_kernel_threads(count, std::max(chunk_, count >> 10),
                                 [&](const NextRange& next) { run_ranges(launch, layer, next); });
      layer += layers;
    }
  }

 private:
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };

  void run_ranges(const Launch& launch, std::int64_t layer, const NextRange& next) const {
    const DefaultFloatEnvironment environment;
    const auto tiles = std::make_unique_for_overwrite<Line[]>(tile_bytes_ / sizeof(Line) + 1);
    const auto [x, y, z] = launch.grid.size;
    HostProgram program{};
    std::ranges::copy(launch.grid.size, program.count);
    program.shared_memory = tiles[0].bytes.data();
    while (const std::optional<IndexRange> range = next()) {
      const auto [begin, end] = *range;
      std::ranges::copy(std::array{begin % x, begin / x % y, layer + begin / (x * y)}, program.id);
      for (std::int64_t i = begin; i < end; ++i) {
        run(launch, program);
        for (int axis = 0; axis < 3 && ++program.id[axis] == program.count[axis]; ++axis)
          program.id[axis] = 0;
      }
    }
  }

  void run(const Launch& launch, HostProgram& program) const {
    if (synchronises_) {
      run_on_fibers(kernel_, launch.words.data(), program, num_threads_);
    } else {
      for (std::uint32_t thread = 0; thread < num_threads_; ++thread)
        kernel_(launch.words.data(), &program, thread);
    }
    if (program.failure != nullptr) {
      fail_in_kernel(name_, launch.grid.location,
                     fmt::format("device_assert in program ({}): {}", fmt::join(program.id, ", "),
                                 program.failure));
    }
    if (program.misaligned != 0) {
      fail_in_kernel(name_, launch.grid.location,
                     fmt::format("program ({}) used a misaligned address, which faults on a GPU; "
                                 "the interpreter device names the line",
                                 fmt::join(program.id, ", ")));
    }
  }

  std::string name_;
  HostKernel kernel_ = nullptr;
  bool is_emulated_;
  std::uint32_t num_threads_;
  bool synchronises_;
  std::size_t tile_bytes_;
  std::int64_t chunk_;
};

class CompiledBackend : public HostBackend {
 public:
  constexpr explicit CompiledBackend(std::string_view prefix) : prefix_(prefix) {}

  std::string description() const override {
    return fmt::format("{}, {} threads", target(), kernel_threads());
  }
  std::string target() const override { return std::string(prefix_) + host_processor(); }
  int num_processors() const override { return kernel_threads(); }

  std::shared_ptr<const Executable> load(const Recipe& recipe) override {
    return loaded_.get(describe(recipe), &recipe, [&](Entry& entry) {
      return Loaded{std::make_shared<HostExecutable>(recipe, entry)};
    });
  }

  void preload(const EntryInfo& info) override {
    with_code(info, nullptr, [](Entry&) { return false; });
  }

 private:
  std::string_view prefix_;
  LoadedCode loaded_;
};

}  // namespace

Backend& cpu_backend() {
  static constinit CompiledBackend backend("");
  return backend;
}

Backend& emulator_backend() {
  static constinit CompiledBackend backend(emulator_prefix);
  return backend;
}

}  // namespace kiln
