#include "kernels/schedules/tiled.h"

#include <kiln/maths.h>

#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

using std::int64_t;

constexpr int64_t tile_elements = 2048;
constexpr int64_t enough_programs = 256;
/// A shorter run of a transposed tensor would not fill a sector anyway.
constexpr int64_t min_transposed_size = 8;
/// Shorter rows would leave too many of a tile's lanes idle.
constexpr int64_t min_odd_row = 48;
constexpr int64_t vector_elements = 8;

/// Single elements each take the registers of a vector, so their tiles are smaller.
int64_t elements_of_odd_tile(const FormulaLaunch& launch) {
  const Tensor& first = **std::ranges::find_if(launch.tensors, std::identity());
  return tile_elements / (first.dtype().size() >= 4 ? 4 : 2);
}

/// A tile is `wanted_across` wide, unless it must be wider or narrower to be filled.
std::optional<Tiling> fit(const FormulaLaunch& launch, std::size_t down_dim, int64_t wanted_across,
                          int64_t elements = tile_elements) {
  if (launch.formula.definition.is_indexed || launch.walk.size() < 2 ||
      std::ssize(launch.walk) > max_tiled_rank(launch.formula))
    return std::nullopt;
  // A small call takes as long as one of its threads does.
  while (elements > 256 && count_elements(span_of(launch.walk)) < elements * enough_programs)
    elements /= 2;
  const int64_t widest = next_power_of_2(launch.walk[0].size);
  const int64_t down = std::min(elements / std::min({wanted_across, widest, elements}),
                                next_power_of_2(launch.walk[down_dim].size));
  const Tiling tiling{down_dim, std::min(elements / down, widest), down};
  int64_t programs = 1;
  for (std::size_t dim = 0; dim < launch.walk.size(); ++dim)
    programs *= cdiv(launch.walk[dim].size, tiling.extent(dim));
  return programs <= INT32_MAX ? std::optional(tiling) : std::nullopt;
}

KernelDefinition define_tiled(Formula::State& formula) {
  if (max_tiled_rank(formula) < 2)
    formula.fail("its {} inputs and outputs are too many for the tiled schedule",
                 num_tensors(formula));
  return define_scheduled(formula, tiled_schedule, &trace_tiled);
}

std::optional<Tiling> choose_tiling(const FormulaLaunch& launch) {
  if (launch.step != 0) return std::nullopt;
  const std::optional<Tiling> tiling = Tiling::for_transposed(launch);
  return tiling ? tiling : Tiling::for_odd_rows(launch);
}

}  // namespace

constinit const Schedule tiled_schedule{
    "tiled", [](const FormulaLaunch& launch) { return choose_tiling(launch).has_value(); },
    &define_tiled,
    [](const FormulaLaunch& launch) { choose_tiling(launch)->run(launch, launch.walk); }};

std::optional<std::size_t> transposed_dimension(const FormulaLaunch& launch) {
  const Walk& walk = launch.walk;
  for (std::size_t i = 0; walk[0].size >= min_transposed_size && i < launch.tensors.size(); ++i) {
    for (std::size_t dim = 1; walk[0].strides[i] > 1 && dim < walk.size(); ++dim) {
      if (walk[dim].strides[i] == 1 && walk[dim].size >= min_transposed_size) return dim;
    }
  }
  return std::nullopt;
}

int max_tiled_rank(const Formula::State& formula) {
  const auto fixed = static_cast<int>(num_tensors(formula) + formula.others.size() + 4 +
                                      num_constants_per_tensor(formula));
  return std::min((max_parameters - fixed) / static_cast<int>(num_tensors(formula) + 1),
                  max_walk_rank);
}

std::optional<Tiling> Tiling::for_transposed(const FormulaLaunch& launch) {
  const std::optional<std::size_t> dim = transposed_dimension(launch);
  if (!dim) return std::nullopt;
  const auto is_aligned = [](const Tensor* tensor) {
    return tensor == nullptr || address_of(*tensor) % 16 == 0;
  };
  const bool is_even = (launch.walk[0].size | launch.walk[*dim].size) % vector_elements == 0 &&
                       std::ranges::all_of(launch.tensors, is_aligned);
  return is_even ? fit(launch, *dim, 32) : fit(launch, *dim, 64, elements_of_odd_tile(launch));
}

std::optional<Tiling> Tiling::for_odd_rows(const FormulaLaunch& launch) {
  const Walk& walk = launch.walk;
  if (walk.size() < 2 || walk[0].size < min_odd_row) return std::nullopt;
  for (std::size_t i = 0; i < launch.tensors.size(); ++i) {
    const int64_t step = walk[1].strides[i];
    if (walk[0].strides[i] != 1 || step == 0 || step == walk[0].size ||
        (step | walk[0].size) % vector_elements == 0)
      continue;
    // The last tile of a row wastes at most a quarter of it.
    return fit(launch, 1, std::clamp<int64_t>(next_power_of_2(walk[0].size) / 4, 32, 256),
               elements_of_odd_tile(launch));
  }
  return std::nullopt;
}

std::optional<Tiling> Tiling::for_sums(const FormulaLaunch& launch) {
  if (const std::optional<Tiling> tiling = for_transposed(launch)) return tiling;
  const auto output =
      static_cast<std::size_t>(std::ranges::find(launch.summed, true) - launch.summed.begin());
  const auto is_summed = [&](const Dimension& dim) { return dim.strides[output] == 0; };
  if (is_summed(launch.walk[0])) return fit(launch, 1, 1024);
  return fit(launch, std::ranges::find_if(launch.walk, is_summed) - launch.walk.begin(), 128);
}

void Tiling::run(const FormulaLaunch& launch, const Walk& gradients) const {
  Few<std::size_t> dims{0, down_dim};
  for (std::size_t dim = 1; dim < launch.walk.size(); ++dim) {
    if (dim != down_dim) dims.push_back(dim);
  }
  TiledBlock<OnHost> block;
  block.rank = std::ssize(dims);
  block.extents = {across, down};
  block.fast = launch.fast_math;
  block.strides.resize(launch.tensors.size());
  int64_t programs = 1;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    const Dimension& dim = launch.walk[dims[i]];
    block.sizes[i] = dim.size;
    programs *= cdiv(dim.size, extent(dims[i]));
    for (std::size_t tensor = 0; tensor < launch.tensors.size(); ++tensor)
      block.strides[tensor][i] = dim.strides[tensor];
  }
  for (std::size_t tensor = 0; tensor < launch.tensors.size(); ++tensor) {
    const auto step = [&](std::size_t dim) {
      return gradients[dim].strides[tensor] == 0     ? Step::none
             : launch.walk[dim].strides[tensor] == 1 ? Step::one
                                                     : Step::stride;
    };
    block.steps.push_back(steps_of(step(0), step(down_dim)));
  }
  // Finding a tile's place costs each thread as much as several vectors do, so threads are few.
  launch_scheduled(launch, tiled_schedule, span_of(launch.tensors), block, programs,
                   /*num_warps=*/4);
}

}  // namespace kiln
