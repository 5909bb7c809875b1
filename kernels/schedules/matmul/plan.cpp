#include "kernels/schedules/matmul/plan.h"
#include "runtime/devices/meta/meta_backend.h"

namespace kiln::ops {
namespace {

struct Tiles {
  int m, n, k_bytes, stages, num_warps;
  /// Programs for each multiprocessor, which then loop over the tiles; 0 for one for each tile.
  int resident;
  /// See `LoopOptions::independent`.
  bool overlaps = false;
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
        hopper(kernel, names.configs_of(hopper_tiles), sizes),
        skinny(kernel, names.configs_of(skinny_tiles), sizes),
        ampere(kernel, names.configs_of(ampere_tiles), sizes),
        plain(kernel, names.configs_of(plain_tiles), sizes) {}

  TileNames names;
  std::vector<std::string> sizes;
  Autotuned hopper;
  Autotuned skinny;
  Autotuned ampere;
  Autotuned plain;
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
    const Tiles tiles = plain_tiles[0];
    arguments.insert(arguments.end(), {tiles.m, tiles.n, tiles.k_bytes, tiles.stages, false, 0});
    return fused.kernel.launch(count_tiles(tiles.m, tiles.n), arguments);
  }
  const auto grid_of = [&](const Config& config) {
    const std::int64_t tiles = count_tiles(config[fused.names.m], config[fused.names.n]);
    const std::int64_t resident = config[fused.names.resident];
    return Grid(resident == 0 ? tiles : std::min(tiles, resident * device.num_processors()));
  };
  const std::string target = device.target();
  // Tiles of fewer than 64 rows take other instructions, which may round in another way.
  const bool is_skinny = m <= 64 && !settings().batch_invariant;
  (!has_tensor_cores || target == "sm_75" ? fused.plain
   : target != "sm_90"                    ? fused.ampere
   : is_skinny                            ? fused.skinny
                                          : fused.hopper)
      .launch(grid_of, arguments);
}

}  // namespace kiln::ops
