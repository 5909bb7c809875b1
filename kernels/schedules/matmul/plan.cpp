#include "kernels/schedules/matmul/plan.h"

#include "kernels/schedules/generic/twins.h"
#include "runtime/devices/meta/meta_backend.h"

namespace kiln::ops {
namespace {

struct Tiles {
  int m, n, k_bytes, stages, num_warps;
  /// Programs for each multiprocessor, which then loop over the tiles; 0 for one for each tile.
  int resident;
  /// See `LoopOptions::independent`.
  bool overlaps = false;

  /// The kernel's last constants.
  std::array<int, 6> constants() const { return {m, n, k_bytes, stages, overlaps, resident}; }
};

/// The first of each list is its default.
constexpr std::array hopper_tiles{
    Tiles{128, 128, 128, 6, 4, 1, true}, Tiles{128, 256, 128, 4, 8, 1},
    Tiles{256, 128, 128, 4, 8, 1},       Tiles{128, 128, 128, 6, 8, 1},
    Tiles{128, 64, 128, 8, 4, 1, true},  Tiles{64, 128, 256, 4, 4, 1},
    Tiles{64, 64, 128, 6, 4, 2},         Tiles{64, 32, 256, 4, 4, 2}};
/// For up to 64 rows, which wait for the memory of `b` and so want many of its bytes in flight.
constexpr std::array skinny_tiles{Tiles{64, 64, 256, 6, 4, 1},  Tiles{64, 128, 256, 4, 4, 1},
                                  Tiles{64, 32, 256, 8, 4, 1},  Tiles{64, 64, 128, 6, 4, 2},
                                  Tiles{16, 32, 256, 8, 4, 2},  Tiles{16, 64, 256, 5, 4, 2},
                                  Tiles{16, 128, 256, 5, 4, 1}, Tiles{32, 64, 256, 8, 4, 1}};
constexpr std::array ampere_tiles{Tiles{128, 128, 64, 4, 4, 0},  Tiles{128, 256, 128, 3, 8, 0},
                                  Tiles{128, 128, 128, 3, 4, 0}, Tiles{64, 128, 128, 3, 4, 0},
                                  Tiles{64, 64, 128, 4, 4, 0},   Tiles{16, 64, 256, 4, 4, 0}};
/// For multiply-adds, and for operands that pass through registers.
constexpr std::array plain_tiles{Tiles{64, 64, 64, 3, 4, 0}, Tiles{128, 128, 64, 3, 8, 0},
                                 Tiles{128, 64, 64, 4, 4, 0}, Tiles{32, 32, 128, 3, 4, 0}};

/// A step's operands and the accumulators stay in L2. A tall tile pays for transposing `b`, and a
/// single row needs no transposing.
Tiles cpu_tiles(std::int64_t m) {
  if (m <= 3 && !settings().batch_invariant) return {1, 32, 2048, 1, 4, 0};
  return {
      static_cast<int>(std::clamp<std::int64_t>(next_power_of_2(m), 4, 256)), 128, 512, 1, 4, 0};
}

enum class Family : std::uint8_t { hopper, skinny, ampere, plain };

constexpr std::array<std::span<const Tiles>, 4> tiles_by_family{hopper_tiles, skinny_tiles,
                                                                ampere_tiles, plain_tiles};

Family family_for(const std::string& target, bool has_tensor_cores, bool is_skinny) {
  if (!has_tensor_cores || !target.starts_with("sm_") || target == "sm_75") return Family::plain;
  return target != "sm_90" ? Family::ampere : is_skinny ? Family::skinny : Family::hopper;
}

const Tiles& default_tiles(Family family) {
  return tiles_by_family[static_cast<std::size_t>(family)][0];
}

/// Tiles of fewer than 64 rows take other instructions, which may round in another way.
bool has_few_rows(std::int64_t m) { return m <= 64 && !settings().batch_invariant; }

Grid grid_for(std::int64_t tiles, std::int64_t resident, Device device) {
  return resident == 0 ? tiles : std::min(tiles, resident * device.num_processors());
}

/// What the fields of `Tiles` are called among the kernel's parameters.
struct TileNames {
  explicit TileNames(const Formula& formula)
      : m(name_beside(formula, "BLOCK_M")),
        n(name_beside(formula, "BLOCK_N")),
        k_bytes(name_beside(formula, "K_BYTES")),
        stages(name_beside(formula, "STAGES")),
        overlaps(name_beside(formula, "OVERLAP")),
        resident(name_beside(formula, "RESIDENT")) {}

  std::vector<Config> configs_of(std::span<const Tiles> all) const {
    std::vector<Config> configs;
    for (const Tiles& tiles : all) {
      configs.push_back({{m, tiles.m},
                         {n, tiles.n},
                         {k_bytes, tiles.k_bytes},
                         {stages, tiles.stages},
                         {overlaps, tiles.overlaps},
                         {resident, tiles.resident},
                         {"num_warps", tiles.num_warps}});
    }
    return configs;
  }

  std::string m, n, k_bytes, stages, overlaps, resident;
};

struct Matmul : Fusion::Fused {
  explicit Matmul(const Formula& formula)
      : Fused(define_matmul_kernel(formula)),
        names(formula),
        sizes{name_beside(formula, "M"), name_beside(formula, "N"), name_beside(formula, "K"),
              name_beside(formula, "batches"), name_beside(formula, "inner_batches")},
        tuned{tune(hopper_tiles), tune(skinny_tiles), tune(ampere_tiles), tune(plain_tiles)} {}

  Autotuned tune(std::span<const Tiles> tiles) const {
    return {kernel, names.configs_of(tiles), sizes};
  }

  TileNames names;
  std::vector<std::string> sizes;
  /// By `Family`.
  std::array<Autotuned, 4> tuned;
};

const Fusion fusion("matmul",
                    [](const Formula& formula) { return std::make_unique<Matmul>(formula); });

}  // namespace

int choose_splits(std::int64_t m, std::int64_t n, std::int64_t k, int element_bytes) {
  constexpr std::int64_t multiprocessors = 132;
  constexpr std::int64_t most = 32;
  // A few rows wait for the memory of `b`, so any range pays that keeps a program's loads in
  // flight. More rows have to make up for storing and loading their accumulators.
  const bool is_skinny = std::min(m, n) <= 64;
  const std::int64_t tiles = is_skinny ? cdiv(std::max(m, n), 32) : cdiv(m, 128) * cdiv(n, 256);
  const std::int64_t steps = cdiv(k * element_bytes, split_k_bytes);
  std::int64_t wanted = std::min({multiprocessors / tiles, steps / (is_skinny ? 4 : 16), most});
  // The second launch takes as long as reading a few MB does, or as a few steps of one program.
  if ((m + n) * k * element_bytes < 8 << 20) {
    const bool pays = is_skinny && 3 * tiles <= multiprocessors && steps >= 12;
    wanted = pays ? std::min({2 * multiprocessors / tiles, steps / 2, most / 2}) : 1;
  }
  if (wanted < 2 || (!is_skinny && 3 * tiles > multiprocessors)) return 1;
  return static_cast<int>(cdiv(steps, cdiv(steps, wanted)));
}

void launch_tuned(const Formula& epilogue, Device device, bool has_tensor_cores, std::int64_t m,
                  const CountTiles& count_tiles, std::vector<Argument> arguments) {
  const auto& fused = static_cast<const Matmul&>(fusion.with(epilogue));
  if (!acts_as_gpu(device)) {
    // Timing an emulation would choose nothing of use.
    const Tiles tiles = device == Device::cpu() ? cpu_tiles(m) : default_tiles(Family::plain);
    std::ranges::copy(tiles.constants(), std::back_inserter(arguments));
    return fused.kernel.launch(count_tiles(tiles.m, tiles.n), arguments);
  }
  const auto grid_of = [&](const Config& config) {
    return grid_for(count_tiles(config[fused.names.m], config[fused.names.n]),
                    config[fused.names.resident], device);
  };
  const Family family = family_for(device.target(), has_tensor_cores, has_few_rows(m));
  fused.tuned[static_cast<std::size_t>(family)].launch(grid_of, arguments);
}

bool takes_tensor_cores(DType a, DType b, Precision precision) {
  return a == b && (a == f16 || a == bf16 || a == i8 || (a == f32 && precision == Precision::tf32));
}

void launch_generic(const Formula& epilogue, Device device, bool has_tensor_cores, std::int64_t m,
                    const CountTiles& count_tiles, std::vector<Argument> arguments) {
  const Kernel& kernel = fusion.with(epilogue).kernel;
  const Tiles& tiles =
      default_tiles(family_for(device.target(), has_tensor_cores, has_few_rows(m)));
  std::ranges::copy(tiles.constants(), std::back_inserter(arguments));
  if (defers_compiles(device)) preload_twins(epilogue.state(), kernel, arguments, device);
  LaunchOptions options;
  options.num_warps = tiles.num_warps;
  kernel.launch(grid_for(count_tiles(tiles.m, tiles.n), tiles.resident, device), arguments,
                options);
}

std::vector<std::pair<std::vector<Binding>, int>> generic_products(const Formula::State& epilogue,
                                                                   std::vector<Binding> bindings,
                                                                   const std::string& target) {
  // BATCH_DIMS, EVEN, PRECISION and ACCESS come just before the constants of the tiles.
  const auto schedule_constants = bindings.end() - 4 - std::ssize(Tiles().constants());
  const DType a = bindings[0].dtype();
  const bool has_tensor_cores = takes_tensor_cores(
      a, bindings[1].dtype(), static_cast<Precision>(schedule_constants[2].value()));
  schedule_constants[0] = generic_batch_dims;
  schedule_constants[1] = generic_even;
  std::vector<std::pair<std::vector<Binding>, int>> all;
  for (const MatrixAccess b : {MatrixAccess::aligned_rows, MatrixAccess::aligned_columns}) {
    if (b == MatrixAccess::aligned_rows && has_tensor_cores && a.size() != 2) continue;
    std::int64_t digits = 10 * static_cast<int>(MatrixAccess::aligned_rows) + static_cast<int>(b);
    for (std::size_t i = 1; i < num_tensors(epilogue); ++i)
      digits = 10 * digits + static_cast<int>(MatrixAccess::strided);
    schedule_constants[3] = digits;
    for (const bool few_rows : {false, true}) {
      const Tiles& tiles = default_tiles(family_for(target, has_tensor_cores, few_rows));
      std::ranges::copy(tiles.constants(), schedule_constants + 4);
      all.emplace_back(bindings, tiles.num_warps);
    }
  }
  return all;
}

}  // namespace kiln::ops
