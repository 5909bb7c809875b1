# `tools/dev run` builds this one alone.
add_executable(example_operators EXCLUDE_FROM_ALL operators.cpp)
target_link_libraries(example_operators PRIVATE kiln::kiln kiln_build_options)
add_dependencies(example_operators kiln_compiler)

if(NOT KILN_BUILD_TESTS)
  return()
endif()

# These compare their results with references, so they are tests too.
set(checked adamw attention dequantise_int4 grouped_swiglu quantise_fp8 router)

foreach(example activation autotune first_kernel llama ${checked})
  add_executable(example_${example} ${example}.cpp)
  target_link_libraries(example_${example} PRIVATE kiln::kiln kiln_build_options)
endforeach()
target_link_libraries(example_llama PRIVATE nlohmann_json::nlohmann_json)

add_executable(example_from_c from_c.c)
set_target_properties(example_from_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(example_from_c PRIVATE kiln::kiln)

foreach(example ${checked})
  add_test(NAME ${example}_example COMMAND example_${example})
  set_tests_properties(${example}_example PROPERTIES ENVIRONMENT KILN_CACHE=0)
endforeach()

# This one is a CUDA program, so it needs the toolkit's runtime.
find_library(KILN_CUDART cudart_static HINTS ${KILN_CUDA_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
if(KILN_CUDART AND EXISTS ${KILN_CUDA_INCLUDE_DIR}/crt/host_config.h)
  add_executable(example_own_memory own_memory.cpp)
  target_include_directories(example_own_memory SYSTEM PRIVATE ${KILN_CUDA_INCLUDE_DIR})
  target_link_libraries(example_own_memory PRIVATE kiln::kiln kiln_build_options ${KILN_CUDART} rt)
  find_program(KILN_NVCC nvcc HINTS ${KILN_CUDA_INCLUDE_DIR}/../bin NO_DEFAULT_PATH)
  if(KILN_NVCC)
    # nvcc rewrites the headers before the host's compiler sees them.
    add_test(NAME nvcc COMMAND ${KILN_NVCC} -std=c++20 -x cu -c -I${PROJECT_BINARY_DIR}/include
      ${CMAKE_CURRENT_SOURCE_DIR}/own_memory.cpp)
    set_tests_properties(nvcc PROPERTIES LABELS slow)
  endif()
endif()
