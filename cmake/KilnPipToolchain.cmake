# pip cannot install system packages. So where there is no MLIR, or KILN_TOOLCHAIN is "conda", it builds
# with conda-forge's.
find_file(KILN_SYSTEM_MLIR MLIRConfig.cmake NO_CACHE
  HINTS ${MLIR_DIR} ENV MLIR_DIR /usr/lib/llvm-22 PATH_SUFFIXES lib/cmake/mlir)
if(NOT KILN_SYSTEM_MLIR OR "$ENV{KILN_TOOLCHAIN}" STREQUAL conda)
  execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/../tools/setup/conda build COMMAND_ERROR_IS_FATAL ANY)
  set(CMAKE_TOOLCHAIN_FILE ${CMAKE_CURRENT_LIST_DIR}/conda-toolchain.cmake CACHE FILEPATH "")
endif()
