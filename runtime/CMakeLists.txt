add_library(kiln_runtime OBJECT
  allocator.cpp
  architecture.cpp
  cache/bundle.cpp
  cache/code_cache.cpp
  cache/descriptions.cpp
  cache/directory.cpp
  cache/disk_cache.cpp
  cache/entry.cpp
  cache/files.cpp
  cache/formats.cpp
  cache/hash.cpp
  cache/ledger.cpp
  cache/named_values.cpp
  cache/preload.cpp
  cache/record.cpp
  cache/source.cpp
  cache/tar.cpp
  cache/tuning_result.cpp
  compiler_library.cpp
  config.cpp
  counters.cpp
  cuda/driver.cpp
  cuda/gpu_backend.cpp
  cuda/gpu_executable.cpp
  cuda/gpus.cpp
  cuda/pool_allocator.cpp
  cuda/recent_launches.cpp
  cuda/tensor_map.cpp
  device.cpp
  environment.cpp
  formula/as_operator.cpp
  formula/assign.cpp
  formula/call.cpp
  formula/dense_kernel.cpp
  formula/formula.cpp
  formula/fusion.cpp
  formula/launch.cpp
  formula/overlap.cpp
  formula/sample_arguments.cpp
  formula/strided_kernel.cpp
  formula/sums.cpp
  formula/tiled_kernel.cpp
  formula/tiling.cpp
  formula/tracing.cpp
  formula/walk.cpp
  graph.cpp
  hoisted_arguments.cpp
  host/cpu_backend.cpp
  host/fibers.cpp
  host/host_backend.cpp
  host/thread_pool.cpp
  host/warp_instructions.cpp
  interpreter/arithmetic.cpp
  interpreter/dot.cpp
  interpreter/interpreter.cpp
  interpreter/memory.cpp
  interpreter/movement.cpp
  interpreter/nan_tracker.cpp
  kernel.cpp
  launch.cpp
  log.cpp
  meta_backend.cpp
  num_warps.cpp
  operator.cpp
  process.cpp
  registry.cpp
  replay.cpp
  scratch.cpp
  settings.cpp
  stream.cpp
  tensor.cpp
  tensor_list.cpp
  tensor_transfer.cpp
  testing/check.cpp
  testing/compare.cpp
  testing/layouts.cpp
  testing/subject.cpp
  testing/values.cpp
  tuning/autotuned.cpp
  tuning/trials.cpp
  tuning/tuner.cpp
  uniform_values.cpp
  units.cpp
  variant_guard.cpp
  user_files.cpp
  variant.cpp)
file(GLOB kiln_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*/include/kiln/*.h)
list(FILTER kiln_headers INCLUDE REGEX "/(dsl|runtime|kernels)/include/kiln/[^/]*$")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kiln_headers})
set(kiln_headers_digest "")
foreach(header IN LISTS kiln_headers)
  file(SHA256 ${header} digest)
  string(SHA256 kiln_headers_digest "${kiln_headers_digest}${digest}")
endforeach()
string(SUBSTRING ${kiln_headers_digest} 0 8 kiln_headers_digest)
configure_file(version.h.in include/kiln/version.h @ONLY)

target_include_directories(kiln_runtime PUBLIC include ${CMAKE_CURRENT_BINARY_DIR}/include)
target_include_directories(kiln_runtime SYSTEM PRIVATE ${KILN_CUDA_INCLUDE_DIR} ${KILN_XXHASH_INCLUDE_DIR})
target_link_libraries(kiln_runtime
  PUBLIC kiln_dsl
  PRIVATE kiln_build_id kiln_build_options fmt::fmt-header-only nlohmann_json::nlohmann_json
          Boost::context kiln_archive Threads::Threads ${CMAKE_DL_LIBS})
# Tiles are plain loops, which are worth vectorising.
set_source_files_properties(
  host/warp_instructions.cpp interpreter/arithmetic.cpp interpreter/dot.cpp interpreter/interpreter.cpp
  PROPERTIES COMPILE_OPTIONS -O3)
if(KILN_SANITIZE)
  # Their frames stay open across fibers, which sanitizers cannot follow.
  set_property(SOURCE host/fibers.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=address,thread)
  set_property(SOURCE host/warp_instructions.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=thread)
  # That check reads the bytes before a function, which compiled kernels do not have.
  set_property(SOURCE host/cpu_backend.cpp host/fibers.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=function)
endif()
