# A libFuzzer program for each kind of input that Kiln parses. Only the parsers report coverage.
foreach(source
    dsl/trace/definition.cpp dsl/dtype.cpp runtime/cache/bundle.cpp runtime/cache/descriptions.cpp
    runtime/cache/formats.cpp runtime/cache/tar.cpp runtime/devices/architecture.cpp runtime/devices/device.cpp runtime/support/environment.cpp
    runtime/support/units.cpp tools/cli/tensor_files/npy.cpp tools/cli/tensor_files/safetensors.cpp
    tools/cli/tensor_files/tensor_files.cpp tools/cli/variant_options.cpp)
  string(REGEX MATCH "^(tools/cli|[a-z]+)" folder ${source})
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/${source} DIRECTORY ${PROJECT_SOURCE_DIR}/${folder}
    APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
endforeach()

foreach(name bundle command_line entry golden settings)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE kiln_commands kiln_process)
  target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(kiln_test_programs fuzz_${name})

  # What a run finds is kept for the next.
  set(corpus ${CMAKE_CURRENT_BINARY_DIR}/${name})
  file(MAKE_DIRECTORY ${corpus})
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -max_total_time=30 -timeout=5
    -dict=${CMAKE_CURRENT_SOURCE_DIR}/words.dict ${corpus} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
endforeach()
