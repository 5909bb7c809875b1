#include "runtime/formula/tiling.h"

#include <kiln/maths.h>

#include "runtime/formula/kernels.h"

namespace kiln {
namespace {

using std::int64_t;

constexpr int64_t tile_elements = 2048;
/// A shorter run of a transposed tensor would not fill a sector anyway.
constexpr int64_t min_transposed_size = 8;

std::optional<std::size_t> transposed_dimension(const FormulaLaunch& launch) {
  const Walk& walk = launch.walk;
  for (std::size_t i = 0; walk[0].size >= min_transposed_size && i < launch.tensors.size(); ++i) {
    for (std::size_t dim = 1; walk[0].strides[i] > 1 && dim < walk.size(); ++dim) {
      if (walk[dim].strides[i] == 1 && walk[dim].size >= min_transposed_size) return dim;
    }
  }
  return std::nullopt;
}

/// A tile is `wanted_across` wide, unless it must be wider or narrower to be filled.
std::optional<Tiling> fit(const FormulaLaunch& launch, std::size_t down_dim,
                          int64_t wanted_across) {
  if (launch.walk.size() < 2 || std::ssize(launch.walk) > max_tiled_rank(launch.formula))
    return std::nullopt;
  const int64_t widest = next_power_of_2(launch.walk[0].size);
  const int64_t down = std::min(tile_elements / std::min(wanted_across, widest),
                                next_power_of_2(launch.walk[down_dim].size));
  const Tiling tiling{down_dim, std::min(tile_elements / down, widest), down};
  int64_t programs = 1;
  for (std::size_t dim = 0; dim < launch.walk.size(); ++dim)
    programs *= cdiv(launch.walk[dim].size, tiling.extent(dim));
  return programs <= INT32_MAX ? std::optional(tiling) : std::nullopt;
}

}  // namespace

std::optional<Tiling> Tiling::for_transposed(const FormulaLaunch& launch) {
  const std::optional<std::size_t> dim = transposed_dimension(launch);
  return dim ? fit(launch, *dim, 32) : std::nullopt;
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
  const auto max_rank = static_cast<std::size_t>(max_tiled_rank(launch.formula));
  ArgumentList arguments;
  for (const Tensor* tensor : launch.tensors)
    arguments.push_back(tensor != nullptr ? Argument(*tensor) : nullptr);
  int64_t programs = 1;
  for (std::size_t i = 0; i < max_rank; ++i) {
    arguments.emplace_back(i < dims.size() ? launch.walk[dims[i]].size : 1);
    if (i < dims.size()) programs *= cdiv(launch.walk[dims[i]].size, extent(dims[i]));
  }
  Few<int> steps;
  for (std::size_t tensor = 0; tensor < launch.tensors.size(); ++tensor) {
    for (std::size_t i = 0; i < max_rank; ++i)
      arguments.emplace_back(i < dims.size() ? launch.walk[dims[i]].strides[tensor] : 0);
    const auto step = [&](std::size_t dim) {
      return static_cast<int>(gradients[dim].strides[tensor] == 0     ? Step::none
                              : launch.walk[dim].strides[tensor] == 1 ? Step::one
                                                                      : Step::stride);
    };
    steps.push_back(1 + step(0) + 3 * step(down_dim));
  }
  for (const int position : launch.formula.others) arguments.push_back(launch.arguments[position]);
  arguments.insert(arguments.end(), {dims.size(), across, down, launch.fast_math});
  append_digits(arguments, span_of(steps));
  // Finding a tile's place costs each thread as much as several vectors do, so threads are few.
  LaunchOptions options;
  options.num_warps = 4;
  launch.formula.tiled_kernel().launch(Grid(programs, 1, 1, launch.formula.definition.location),
                                       span_of(arguments), options);
}

}  // namespace kiln
