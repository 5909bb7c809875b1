add_library(kiln_process STATIC cli/process.cpp)
target_link_libraries(kiln_process PUBLIC kiln kiln_build_options fmt::fmt-header-only)

add_library(kiln_packing STATIC cli/cache/packing.cpp)
target_link_libraries(kiln_packing
  PRIVATE kiln kiln_build_options kiln_archive fmt::fmt-header-only nlohmann_json::nlohmann_json)

# What the commands do, apart from reading the command line.
add_library(kiln_commands OBJECT
  cli/cache/bundles.cpp
  cli/cache/cleaning.cpp
  cli/cache/items.cpp
  cli/cache/looking.cpp
  cli/cache/ptxas.cpp
  cli/cache/sample_calls.cpp
  cli/cache/warm.cpp
  cli/cache/warm_plan.cpp
  cli/cache/warm_recorded.cpp
  cli/cases/accesses.cpp
  cli/cases/compare.cpp
  cli/cases/data.cpp
  cli/cases/decisions.cpp
  cli/cases/examine.cpp
  cli/cases/golden.cpp
  cli/cases/run.cpp
  cli/cases/search.cpp
  cli/cases/trials.cpp
  cli/cases/variants.cpp
  cli/load.cpp
  cli/output.cpp
  cli/plot.cpp
  cli/progress.cpp
  cli/table.cpp
  cli/tensor_files/npy.cpp
  cli/tensor_files/safetensors.cpp
  cli/tensor_files/tensor_files.cpp
  cli/user_library.cpp
  cli/variant_options.cpp)
target_link_libraries(kiln_commands PUBLIC kiln_process kiln_packing nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

add_executable(kiln_cli
  cli/bench/baseline.cpp
  cli/bench/command.cpp
  cli/bench/timing.cpp
  cli/build.cpp
  cli/cache/command.cpp
  cli/check/cases.cpp
  cli/check/command.cpp
  cli/check/formulas.cpp
  cli/check/junit.cpp
  cli/compile.cpp
  cli/doctor.cpp
  cli/list.cpp
  cli/main.cpp
  cli/selection.cpp)
target_link_libraries(kiln_cli PRIVATE kiln_commands CLI11::CLI11)
kiln_compile_by_folder(kiln_commands)
kiln_compile_by_folder(kiln_cli)
file(RELATIVE_PATH libdir_to_includedir /${CMAKE_INSTALL_LIBDIR} /${CMAKE_INSTALL_INCLUDEDIR})
file(RELATIVE_PATH bindir_to_libdir /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR})
target_compile_definitions(kiln_commands PUBLIC
  KILN_VERSION="${PROJECT_VERSION}" KILN_LIBDIR_TO_INCLUDEDIR="${libdir_to_includedir}")
set_target_properties(kiln_cli PROPERTIES OUTPUT_NAME kiln INSTALL_RPATH $ORIGIN/${bindir_to_libdir})
install(TARGETS kiln_cli)

add_executable(kiln-opt kiln_opt.cpp)
target_link_libraries(kiln-opt PRIVATE kiln_compiler_core kiln_dsl MLIROptLib)

if(KILN_BUILD_TESTS)
  add_subdirectory(bench)
endif()
