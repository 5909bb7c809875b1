add_library(kiln_kernels OBJECT
  c_api.cpp
  formula/argument_checks.cpp
  formula/as_operator.cpp
  formula/call.cpp
  formula/call_shape.cpp
  formula/formula.cpp
  formula/fusion.cpp
  formula/list_call.cpp
  formula/masks.cpp
  formula/operator.cpp
  formula/registry.cpp
  formula/sample_arguments.cpp
  formula/saving.cpp
  formula/tracing.cpp
  ops/adapter.cpp
  ops/assign.cpp
  ops/block_formats.cpp
  ops/clipping.cpp
  ops/cross_entropy.cpp
  ops/dropout.cpp
  ops/epilogues.cpp
  ops/gated.cpp
  ops/gated_operators.cpp
  ops/generators.cpp
  ops/in_place.cpp
  ops/losses.cpp
  ops/matmul/gradients.cpp
  ops/matmul/higher_gradients.cpp
  ops/matmul/operators.cpp
  ops/matmul/product.cpp
  ops/movement.cpp
  ops/norm_operators.cpp
  ops/norms.cpp
  ops/optimisers.cpp
  ops/piecewise_activations.cpp
  ops/quantisation.cpp
  ops/retired.cpp
  ops/rotary.cpp
  ops/smooth_activations.cpp
  ops/softmax.cpp
  ops/statistics.cpp
  ops/support.cpp
  schedules/dense.cpp
  schedules/generic/elementwise.cpp
  schedules/generic/elementwise_kernel.cpp
  schedules/generic/rows.cpp
  schedules/generic/rows_kernel.cpp
  schedules/generic/slot_groups.cpp
  schedules/generic/twins.cpp
  schedules/lines.cpp
  schedules/lists.cpp
  schedules/matmul/kernel.cpp
  schedules/matmul/launch.cpp
  schedules/matmul/plan.cpp
  schedules/parameters.cpp
  schedules/reducing/arrangement.cpp
  schedules/reducing/cpu_plan.cpp
  schedules/reducing/kernel.cpp
  schedules/reducing/lanes.cpp
  schedules/reducing/launch.cpp
  schedules/reducing/outputs.cpp
  schedules/reducing/plan.cpp
  schedules/reducing/staging.cpp
  schedules/reducing/states.cpp
  schedules/reducing/tiles.cpp
  schedules/schedule.cpp
  schedules/strided.cpp
  schedules/strided_kernel.cpp
  schedules/sums.cpp
  schedules/tiled.cpp
  schedules/tiled_kernel.cpp
  schedules/walk.cpp
  testing/cases.cpp
  testing/check.cpp
  testing/compare.cpp
  testing/layouts.cpp
  testing/rows.cpp
  testing/subject.cpp
  testing/values.cpp)
target_include_directories(kiln_kernels PUBLIC include)
target_link_libraries(kiln_kernels PRIVATE kiln_runtime kiln_build_options fmt::fmt-header-only Boost::headers)
kiln_compile_by_folder(kiln_kernels SMALL
  c_api.cpp formula/as_operator.cpp formula/list_call.cpp formula/masks.cpp formula/registry.cpp formula/sample_arguments.cpp
  formula/formula.cpp formula/saving.cpp formula/tracing.cpp ops/*_activations.cpp ops/block_formats.cpp ops/clipping.cpp ops/cross_entropy.cpp ops/dropout.cpp
  ops/epilogues.cpp ops/generators.cpp ops/losses.cpp ops/matmul/*gradients.cpp ops/movement.cpp
  ops/norms.cpp ops/optimisers.cpp ops/quantisation.cpp ops/retired.cpp ops/rotary.cpp ops/statistics.cpp
  schedules/*kernel.cpp schedules/*/kernel.cpp schedules/generic/*.cpp schedules/lines.cpp schedules/lists.cpp
  schedules/reducing/lanes.cpp schedules/reducing/outputs.cpp schedules/reducing/states.cpp
  schedules/reducing/tiles.cpp testing/*.cpp)
