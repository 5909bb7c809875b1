# Both libkiln and the compiler library take their own copy.
add_library(kiln_dsl OBJECT
  autodiff.cpp
  checker.cpp
  composite.cpp
  definition.cpp
  derivatives.cpp
  descriptor.cpp
  dot.cpp
  dtype.cpp
  elementwise.cpp
  error.cpp
  escapes.cpp
  intrinsics.cpp
  launch/alignment.cpp
  launch/hoisting.cpp
  launch/ranges.cpp
  launch/value_graph.cpp
  loop.cpp
  memory.cpp
  number.cpp
  operations.cpp
  random.cpp
  reductions.cpp
  regions.cpp
  scans.cpp
  shape.cpp
  shapes.cpp
  sorting.cpp
  static_storage.cpp
  tiles.cpp
  trace_analysis.cpp
  trace_comparison.cpp
  trace_kernel.cpp
  trace_text.cpp
  tracer.cpp
  value.cpp)
target_include_directories(kiln_dsl PUBLIC include)
target_link_libraries(kiln_dsl PRIVATE kiln_build_options fmt::fmt-header-only)
set_source_files_properties(error.cpp PROPERTIES COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")
