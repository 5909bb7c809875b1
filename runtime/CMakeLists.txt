add_library(kiln_runtime OBJECT
  cache/bundle.cpp
  cache/code_cache.cpp
  cache/compiler_library.cpp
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
  devices/architecture.cpp
  devices/cuda/driver.cpp
  devices/cuda/gpu_backend.cpp
  devices/cuda/gpu_executable.cpp
  devices/cuda/gpus.cpp
  devices/cuda/pool_allocator.cpp
  devices/cuda/recent_launches.cpp
  devices/cuda/tensor_map.cpp
  devices/device.cpp
  devices/host/cpu_backend.cpp
  devices/host/fibers.cpp
  devices/host/host_backend.cpp
  devices/host/warp_instructions.cpp
  devices/interpreter/arithmetic.cpp
  devices/interpreter/dot.cpp
  devices/interpreter/interpreter.cpp
  devices/interpreter/memory.cpp
  devices/interpreter/movement.cpp
  devices/interpreter/nan_tracker.cpp
  devices/interpreter/watcher.cpp
  devices/meta/meta_backend.cpp
  devices/stream.cpp
  launch/code.cpp
  launch/config.cpp
  launch/graph.cpp
  launch/hoisted_arguments.cpp
  launch/kernel.cpp
  launch/launch.cpp
  launch/num_warps.cpp
  launch/registry.cpp
  launch/replay.cpp
  launch/uniform_values.cpp
  launch/variant.cpp
  launch/variant_guard.cpp
  support/background.cpp
  support/counters.cpp
  support/environment.cpp
  support/log.cpp
  support/process.cpp
  support/settings.cpp
  support/threads.cpp
  support/tolerance.cpp
  support/units.cpp
  support/user_files.cpp
  tensor/allocator.cpp
  tensor/overlap.cpp
  tensor/scratch.cpp
  tensor/tensor.cpp
  tensor/tensor_list.cpp
  tensor/tensor_text.cpp
  tensor/tensor_transfer.cpp
  tuning/autotuned.cpp
  tuning/trials.cpp
  tuning/tuner.cpp)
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
  devices/host/warp_instructions.cpp devices/interpreter/arithmetic.cpp devices/interpreter/dot.cpp
  devices/interpreter/interpreter.cpp
  PROPERTIES COMPILE_OPTIONS -O3)
if(KILN_SANITIZE)
  # Their frames stay open across fibers, which sanitizers cannot follow.
  set_property(SOURCE devices/host/fibers.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=address,thread)
  set_property(SOURCE devices/host/warp_instructions.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=thread)
  # That check reads the bytes before a function, which compiled kernels do not have.
  set_property(SOURCE devices/host/cpu_backend.cpp devices/host/fibers.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=function)
endif()
kiln_compile_by_folder(kiln_runtime SMALL
  cache/bundle.cpp cache/code_cache.cpp cache/compiler_library.cpp cache/descriptions.cpp cache/directory.cpp
  cache/disk_cache.cpp cache/entry.cpp cache/files.cpp cache/formats.cpp cache/ledger.cpp cache/preload.cpp
  cache/record.cpp cache/source.cpp cache/tar.cpp cache/tuning_result.cpp devices/architecture.cpp devices/cuda/driver.cpp
  devices/cuda/gpus.cpp devices/device.cpp devices/meta/meta_backend.cpp launch/graph.cpp launch/variant.cpp support/log.cpp
  support/tolerance.cpp tensor/tensor_transfer.cpp
  devices/interpreter/nan_tracker.cpp launch/config.cpp launch/kernel.cpp launch/num_warps.cpp launch/registry.cpp launch/replay.cpp
  support/background.cpp support/environment.cpp support/units.cpp support/user_files.cpp tensor/scratch.cpp tensor/tensor_text.cpp tuning/trials.cpp tuning/tuner.cpp)
