add_library(kiln_bench MODULE operators.cpp)
target_link_libraries(kiln_bench PRIVATE kiln kiln_build_options Boost::headers fmt::fmt-header-only)

add_executable(kiln-latency latency.cpp)
target_include_directories(kiln-latency SYSTEM PRIVATE ${KILN_CUDA_INCLUDE_DIR})
target_link_libraries(kiln-latency PRIVATE kiln kiln_build_options fmt::fmt-header-only ${CMAKE_DL_LIBS})

add_executable(kiln-cache-bench cache.cpp)
target_link_libraries(kiln-cache-bench PRIVATE kiln kiln_build_options fmt::fmt-header-only nlohmann_json::nlohmann_json)

# The benchmark builds these itself; as a target they are linted.
add_library(kiln_bench_kernels OBJECT EXCLUDE_FROM_ALL
  chains/held_out.cpp
  chains/tuned.cpp
  functions.cpp
  gate.cpp
  large_kernels.cpp
  twins/gathers.cpp
  twins/held_out.cpp
  twins/indexing.cpp
  twins/maths.cpp
  twins/quantisation.cpp
  twins/row_kernels.cpp
  twins/stencils.cpp
  twins/tiles.cpp)
target_link_libraries(kiln_bench_kernels PRIVATE kiln kiln_build_options)
