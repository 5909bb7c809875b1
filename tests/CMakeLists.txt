find_package(doctest REQUIRED)
find_program(KILN_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
if(NOT KILN_PTXAS)
  message(FATAL_ERROR "The tests need ptxas (set CUDAToolkit_ROOT). ${kiln_setup_hint}.")
endif()

add_library(kiln_test_support OBJECT support/main.cpp support/testing.cpp)
target_link_libraries(kiln_test_support PUBLIC kiln_process doctest::doctest nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# With clang 22, doctest 2.5 would name cases by their lines, which clash in a unity build.
target_compile_definitions(kiln_test_support PUBLIC DOCTEST_COUNTER=__COUNTER__)
target_include_directories(kiln_test_support SYSTEM PUBLIC ${KILN_CUDA_INCLUDE_DIR})

add_executable(kiln-tests
  compiler/dot_ptx_test.cpp
  compiler/layout_test.cpp
  compiler/ptx_test.cpp
  compiler/random_indexing_test.cpp
  compiler/random_program.cpp
  compiler/random_program_test.cpp
  compiler/random_tiles.cpp
  compiler/sweeps_test.cpp
  dsl/formula/autodiff_test.cpp
  dsl/number_test.cpp
  dsl/trace/cpp_state_test.cpp
  dsl/trace/trace_test.cpp
  kernels/c_api_test.cpp
  kernels/formula/call_test.cpp
  kernels/formula/lists_test.cpp
  kernels/formula/operator_test.cpp
  kernels/formula/random_formula_test.cpp
  kernels/formula/reductions_test.cpp
  kernels/formula/saving_test.cpp
  kernels/ops/assign_test.cpp
  kernels/ops/block_formats_test.cpp
  kernels/ops/matmul_test.cpp
  kernels/ops/operators_test.cpp
  kernels/ops/references_test.cpp
  kernels/ops/rows_test.cpp
  kernels/schedules/generic_test.cpp
  kernels/schedules/invariance_test.cpp
  kernels/schedules/plans_test.cpp
  kernels/schedules/shifting_test.cpp
  kernels/schedules/strides_test.cpp
  kernels/testing/testing_test.cpp
  language/block_style_test.cpp
  language/descriptor_test.cpp
  language/division_test.cpp
  language/dot_test.cpp
  language/effects_test.cpp
  language/exact_functions_test.cpp
  language/flags_test.cpp
  language/loop_test.cpp
  language/low_precision_test.cpp
  language/maths_test.cpp
  language/precision_test.cpp
  language/promotion_test.cpp
  language/random_test.cpp
  language/semantics_test.cpp
  language/special_test.cpp
  language/tiles_test.cpp
  runtime/cache/deploy_test.cpp
  runtime/cache/faults_test.cpp
  runtime/cache/serving_test.cpp
  runtime/devices/contention_test.cpp
  runtime/devices/stream_test.cpp
  runtime/launch/errors_test.cpp
  runtime/launch/index_forms_test.cpp
  runtime/launch/launch_test.cpp
  runtime/stress_test.cpp
  runtime/support/process_test.cpp
  runtime/tensor/conveniences_test.cpp
  runtime/tensor/interop_test.cpp
  runtime/tensor/memory_test.cpp
  runtime/tensor/tensor_test.cpp
  runtime/tuning/autotune_test.cpp
  support/accuracy.cpp)
target_link_libraries(kiln-tests PRIVATE kiln_test_support kiln_layout kiln_packing Boost::headers)
target_precompile_headers(kiln-tests PRIVATE support/testing.h)
target_compile_options(kiln-tests PRIVATE -O1)
set_source_files_properties(compiler/dot_ptx_test.cpp compiler/ptx_test.cpp
  PROPERTIES COMPILE_DEFINITIONS KILN_PTXAS="${KILN_PTXAS}")

foreach(program child server)
  add_executable(kiln-test-${program} runtime/${program}.cpp)
  target_link_libraries(kiln-test-${program} PRIVATE kiln kiln_build_options fmt::fmt-header-only)
endforeach()

add_library(kiln-test-kernels MODULE runtime/child_kernels.cpp)
target_link_libraries(kiln-test-kernels PRIVATE kiln kiln_build_options)
set_target_properties(kiln-test-kernels PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_library(kiln_stand_in_driver SHARED runtime/stand_in/driver.cpp)
target_include_directories(kiln_stand_in_driver SYSTEM PRIVATE ${KILN_CUDA_INCLUDE_DIR})
target_link_libraries(kiln_stand_in_driver PRIVATE kiln_build_options)
set_target_properties(kiln_stand_in_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in)
add_executable(kiln-driver-tests runtime/stand_in/driver_test.cpp)
target_link_libraries(kiln-driver-tests PRIVATE kiln_test_support kiln_stand_in_driver)
if(KILN_SANITIZE STREQUAL thread)
  # It has an `operator new` of its own.
  target_link_options(kiln-driver-tests PRIVATE -fno-sanitize-link-c++-runtime)
endif()

add_custom_target(kiln_test_programs
  DEPENDS kiln-tests kiln-test-child kiln-test-server kiln-test-kernels kiln-driver-tests kiln_cli kiln_compiler)
if(KILN_BUILD_FUZZERS)
  add_subdirectory(fuzz)
else()
  # So that they are linted.
  add_library(kiln_fuzzers OBJECT EXCLUDE_FROM_ALL
    fuzz/bundle.cpp fuzz/command_line.cpp fuzz/entry.cpp fuzz/golden.cpp fuzz/settings.cpp)
  target_link_libraries(kiln_fuzzers PRIVATE kiln_commands kiln_process)
endif()

# Tests build these files themselves. This target is never built, but has them linted.
file(GLOB built_by_tests ../examples/cases.cpp ../examples/lessons/*.cpp */inputs/*.cpp */inputs/*/*.cpp)
add_library(kiln_built_by_tests OBJECT EXCLUDE_FROM_ALL ${built_by_tests})
target_link_libraries(kiln_built_by_tests PRIVATE kiln)

foreach(suite cuda contention interpreter ptx crowd soak)
  add_test(NAME ${suite} COMMAND kiln-tests --test-suite=${suite})
endforeach()
set(slow_cases "random *,serving: *,generic variants*,special functions*,*good to 2^-14*,the MX quantisers*,a formula updates lists*,element_index counts*,the functions of*,the candidate with*,parts of a row*,more than 2^31*,silu_mul on matrices*")
add_test(NAME cpu COMMAND kiln-tests --test-suite=cpu --test-case-exclude=${slow_cases})
add_test(NAME cpu_slow COMMAND kiln-tests --test-suite=cpu --test-case=${slow_cases})
# What a server does is the same on both devices of the host.
add_test(NAME emulator COMMAND kiln-tests --test-suite=emulator --source-file-exclude=*/runtime/cache/*,*/runtime/support/*)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_test(NAME cpu_baseline COMMAND kiln-tests --test-suite=cpu "--source-file=*/maths_test*,*/sweeps_test*")
  set_tests_properties(cpu_baseline PROPERTIES LABELS slow ENVIRONMENT KILN_CPU_TARGET=x86-64)
endif()
set_tests_properties(cuda contention PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(cpu emulator PROPERTIES COST 500)
set_tests_properties(contention cpu_slow crowd emulator interpreter ptx soak PROPERTIES LABELS slow)
add_test(NAME host COMMAND kiln-tests --test-suite-exclude=cuda,contention,cpu,emulator,interpreter,ptx,crowd,soak)
add_test(NAME stand_in_driver COMMAND kiln-driver-tests)
set(lit ${KILN_LIT} --verbose
  -Dbuild=${PROJECT_BINARY_DIR} -Dllvm_tools=${LLVM_TOOLS_BINARY_DIR}:${MLIR_INSTALL_PREFIX}/bin:${LLVM_INSTALL_PREFIX}/libexec/llvm -Dcmake=${CMAKE_COMMAND}
  -Dptxas=${KILN_PTXAS} -Dzstd=${KILN_ZSTD})
add_test(NAME lit COMMAND ${lit} ${CMAKE_CURRENT_SOURCE_DIR}/compiler)
add_test(NAME lit_tools COMMAND ${lit} ${CMAKE_CURRENT_SOURCE_DIR}/tools)
set_tests_properties(lit_tools PROPERTIES LABELS slow)
file(GLOB examples ${PROJECT_SOURCE_DIR}/examples/*.cpp)
foreach(example IN LISTS examples)
  file(STRINGS ${example} cases REGEX "^KILN_CASE")
  cmake_path(GET example STEM name)
  if(cases)
    add_test(NAME ${name}_cases COMMAND kiln_cli check --load ${example} --trials 30)
    set_tests_properties(${name}_cases PROPERTIES LABELS slow ENVIRONMENT KILN_CACHE=0)
  endif()
endforeach()
if(TARGET example_own_memory)
  add_test(NAME cuda_example COMMAND example_own_memory)
  set_tests_properties(cuda_example PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT KILN_CACHE=0)
endif()

if(KILN_BUILD_PYTHON)
  add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest -q -m "not slow")
  add_test(NAME python_slow COMMAND ${Python_EXECUTABLE} -m pytest -q -m slow)
  set_tests_properties(python python_slow PROPERTIES
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=;KILN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache")
  set_tests_properties(python_slow PROPERTIES LABELS slow COST 1000)
endif()

# Tests run side by side, where threads that spin while they wait would slow each other down.
get_directory_property(all_tests TESTS)
set_property(TEST ${all_tests} APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)
