add_library(kiln_process STATIC process.cpp)
target_link_libraries(kiln_process PUBLIC kiln kiln_build_options fmt::fmt-header-only)

add_library(kiln_packing STATIC cache/packing.cpp)
target_link_libraries(kiln_packing
  PRIVATE kiln kiln_build_options kiln_archive fmt::fmt-header-only nlohmann_json::nlohmann_json)

# What the commands do, apart from reading the command line.
add_library(kiln_commands OBJECT
  cache/bundles.cpp
  cache/cleaning.cpp
  cache/items.cpp
  cache/looking.cpp
  cache/ptxas.cpp
  cache/sample_calls.cpp
  cache/warm.cpp
  cache/warm_plan.cpp
  cache/warm_recorded.cpp
  cases/accesses.cpp
  cases/compare.cpp
  cases/data.cpp
  cases/decisions.cpp
  cases/examine.cpp
  cases/golden.cpp
  cases/run.cpp
  cases/search.cpp
  cases/trials.cpp
  cases/variants.cpp
  load.cpp
  output.cpp
  plot.cpp
  progress.cpp
  table.cpp
  tensor_files/npy.cpp
  tensor_files/safetensors.cpp
  tensor_files/tensor_files.cpp
  user_library.cpp
  variant_options.cpp)
target_link_libraries(kiln_commands PUBLIC kiln_process kiln_packing Boost::headers nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

add_executable(kiln_cli
  bench/baseline.cpp
  bench/command.cpp
  bench/timing.cpp
  build.cpp
  cache/command.cpp
  check/cases.cpp
  check/command.cpp
  check/formulas.cpp
  check/junit.cpp
  compile.cpp
  doctor.cpp
  list.cpp
  main.cpp
  package.cpp
  selection.cpp)
target_link_libraries(kiln_cli PRIVATE kiln_commands CLI11::CLI11)
set_target_properties(kiln_commands kiln_cli PROPERTIES CXX_VISIBILITY_PRESET hidden)
kiln_compile_by_folder(kiln_commands)
kiln_compile_by_folder(kiln_cli)
file(RELATIVE_PATH libdir_to_includedir /${CMAKE_INSTALL_LIBDIR} /${CMAKE_INSTALL_INCLUDEDIR})
file(RELATIVE_PATH bindir_to_libdir /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR})
target_compile_definitions(kiln_commands PUBLIC
  KILN_VERSION="${PROJECT_VERSION}" KILN_LIBDIR_TO_INCLUDEDIR="${libdir_to_includedir}")
set_target_properties(kiln_cli PROPERTIES OUTPUT_NAME kiln INSTALL_RPATH $ORIGIN/${bindir_to_libdir})
install(TARGETS kiln_cli)
