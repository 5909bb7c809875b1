#include "kernels/schedules/generic/elementwise.h"

#include <kiln/maths.h>

#include "kernels/schedules/generic/twins.h"
#include "kernels/schedules/tiled.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln::generic {
namespace {

using std::int64_t;

/// Shorter rows would leave most of a warp idle.
constexpr int64_t min_line = 64;

bool is_aligned(const FormulaLaunch& launch, std::size_t tensor) {
  const DType dtype = launch.tensors[tensor]->dtype();
  auto all = static_cast<int64_t>(address_of(*launch.tensors[tensor])) / dtype.size();
  for (const Dimension& dim : span_of(launch.walk).subspan(1)) all |= dim.strides[tensor];
  return all % vector_multiple(dtype) == 0;
}

/// Also puts the dimensions of a tile first.
void choose_pattern(const FormulaLaunch& launch, Walk& walk, ElementwiseBlock<OnHost>& block) {
  const std::optional<std::size_t> transposed = transposed_dimension(launch);
  if (transposed) std::swap(walk[1], walk[*transposed]);
  int64_t aligned = 0;
  for (std::size_t i = 0; i < launch.tensors.size(); ++i) {
    if (launch.tensors[i] == nullptr || walk[transposed ? 1 : 0].strides[i] != 1) continue;
    block.vectors |= int64_t{1} << i;
    aligned |= int64_t{is_aligned(launch, i)} << i;
  }
  block.pattern = transposed                                             ? Pattern::tiles
                  : aligned != block.vectors && walk[0].size >= min_line ? Pattern::lines
                                                                         : Pattern::runs;
  if (block.pattern == Pattern::runs) block.vectors = aligned;
}

void launch_elementwise(const FormulaLaunch& launch) {
  if (std::ssize(launch.walk) > max_elementwise_rank(launch.formula) ||
      !has_narrow_strides(launch.walk))
    return launch.run_in_slices();
  if (count_elements(span_of(launch.walk)) >= max_numbered) return launch.run_generic_in_halves();
  Walk walk = launch.walk;
  ElementwiseBlock<OnHost> block;
  choose_pattern(launch, walk, block);
  block.fast = launch.fast_math;
  block.sizes.fill(1);
  block.strides.resize(launch.tensors.size());
  for (std::size_t dim = 0; dim < walk.size(); ++dim) {
    block.sizes[dim] = walk[dim].size;
    for (std::size_t i = 0; i < launch.tensors.size(); ++i)
      block.strides[i][dim] = walk[dim].strides[i];
  }
  const auto [down, across] = extents_of(block.pattern);
  const int64_t columns = cdiv(block.sizes[0], across);
  const int64_t rows = count_elements(span_of(walk).subspan(1));
  const int64_t programs = block.pattern != Pattern::tiles
                               ? cdiv(columns * rows, down)
                               : columns * cdiv(block.sizes[1], down) * (rows / block.sizes[1]);
  launch_generic(launch, generic_schedule, span_of(launch.tensors), block, programs,
                 elementwise_warps);
}

KernelDefinition define_elementwise(Formula::State& formula) {
  if (max_elementwise_rank(formula) < 1)
    formula.fail("its {} inputs and outputs are too many for a generic variant",
                 num_tensors(formula));
  return define_scheduled(formula, generic_schedule, &trace_elementwise);
}

}  // namespace

int max_elementwise_rank(const Formula::State& formula) {
  const auto fixed = static_cast<int>(num_tensors(formula) + formula.others.size() + 3);
  return std::clamp<int>((max_parameters - fixed) / static_cast<int>(num_tensors(formula) + 1), 0,
                         ElementwiseBlock<OnHost>::max_rank);
}

}  // namespace kiln::generic

namespace kiln {

constinit const Schedule generic_schedule{
    "generic",
    [](const FormulaLaunch& launch) {
      return !launch.reduced && generic::max_elementwise_rank(launch.formula) >= 1;
    },
    &generic::define_elementwise, &generic::launch_elementwise};

}  // namespace kiln
