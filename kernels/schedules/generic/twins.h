// The generic twins of a variant are those that serve its calls in any other shape and layout. They
// share its dtypes, the formula's constants, and which tensors are absent or have an entry per row.
#pragma once

#include "dsl/private_api.h"
#include "kernels/schedules/parameters.h"
#include "runtime/launch/kernel_state.h"

namespace kiln {

/// A generic kernel has 32 bits for the number of a row or a vector, and for a stride.
inline constexpr std::int64_t max_numbered = std::int64_t{1} << 31;

inline bool has_narrow_strides(const Walk& walk) {
  return std::ranges::all_of(
      walk, [](const Dimension& dim) { return std::ranges::max(dim.strides) < max_numbered; });
}

struct Twin {
  const Kernel* kernel;
  Variant variant;
};

/// Whether a kernel of that name is a schedule's, and its variants each serve only some shapes.
KILN_PRIVATE_API bool depends_on_shape(std::string_view kernel);

/// Returns the twins of a variant of any kernel that a schedule has made of the formula, including
/// a product. They include the kernels for any copies and sums that their launches may need.
KILN_PRIVATE_API std::vector<Twin> generic_twins(Formula::State& formula,
                                                 const KernelDefinition& kernel,
                                                 const Variant& variant);

/// Loads or compiles all twins at the first generic launch, so that no later one has to wait.
void preload_twins(Formula::State& formula, const Kernel& kernel,
                   std::span<const Argument> arguments, Device device);

/// `launch_scheduled` for a generic kernel.
template <class Block>
void launch_generic(const FormulaLaunch& launch, const Schedule& schedule,
                    std::span<const Tensor* const> tensors, Block& block, Grid grid,
                    int num_warps) {
  if (defers_compiles(launch.device())) {
    LaunchArguments packed(launch, tensors);
    block.describe(packed, launch.formula);
    preload_twins(launch.formula, launch.formula.kernel(schedule), span_of(packed.arguments),
                  launch.device());
  }
  launch_scheduled(launch, schedule, tensors, block, grid, num_warps);
}

}  // namespace kiln
