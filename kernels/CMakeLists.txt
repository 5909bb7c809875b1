add_library(kiln_kernels OBJECT fused.cpp gated.cpp gated_operators.cpp in_place.cpp piecewise.cpp smooth.cpp)
target_include_directories(kiln_kernels PUBLIC include)
target_link_libraries(kiln_kernels PRIVATE kiln_runtime kiln_build_options fmt::fmt-header-only)
