add_subdirectory(cli)

add_executable(kiln-opt kiln_opt.cpp)
target_link_libraries(kiln-opt PRIVATE kiln_compiler_core kiln_dsl MLIROptLib)

if(KILN_BUILD_TESTS)
  add_subdirectory(bench)
endif()
