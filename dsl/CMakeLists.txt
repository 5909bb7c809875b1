# Both libkiln and the compiler library take their own copy.
add_library(kiln_dsl OBJECT
  dtype.cpp
  error.cpp
  formula/autodiff.cpp
  formula/derivatives.cpp
  formula/evaluator.cpp
  formula/graph.cpp
  formula/reducer.cpp
  formula/rows.cpp
  formula/saved_values.cpp
  host_maths.cpp
  number.cpp
  ops/bessel.cpp
  ops/bits.cpp
  ops/composite.cpp
  ops/descriptor.cpp
  ops/dot.cpp
  ops/elementwise.cpp
  ops/float_parts.cpp
  ops/gamma.cpp
  ops/intrinsics.cpp
  ops/loop.cpp
  ops/low_precision.cpp
  ops/memory.cpp
  ops/random.cpp
  ops/reductions.cpp
  ops/real_function.cpp
  ops/scans.cpp
  ops/scheduling.cpp
  ops/shapes.cpp
  ops/sorting.cpp
  ops/special.cpp
  ops/stochastic_rounding.cpp
  ops/tiles.cpp
  shape.cpp
  static_storage.cpp
  trace/analysis.cpp
  trace/checker.cpp
  trace/comparison.cpp
  trace/definition.cpp
  trace/escapes.cpp
  trace/launch/alignment.cpp
  trace/launch/hoisting.cpp
  trace/launch/ranges.cpp
  trace/launch/value_graph.cpp
  trace/operations.cpp
  trace/regions.cpp
  trace/text.cpp
  trace/trace_kernel.cpp
  trace/tracer.cpp
  trace/value.cpp)
target_include_directories(kiln_dsl PUBLIC include)
target_link_libraries(kiln_dsl PRIVATE kiln_build_options fmt::fmt-header-only)
set_source_files_properties(error.cpp PROPERTIES COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")
kiln_compile_by_folder(kiln_dsl SMALL
  dtype.cpp error.cpp formula/*.cpp ops/*.cpp trace/*.cpp trace/launch/alignment.cpp trace/launch/ranges.cpp
  trace/launch/value_graph.cpp)
