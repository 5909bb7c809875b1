# Finds what the build needs. All but zlib and zstd is header-only, linked statically or copied, so an
# install needs none of it.
set(kiln_setup_hint "`tools/dev setup` installs it; docs/building.md has the other ways")

find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 2 REQUIRED)
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.70 CONFIG REQUIRED COMPONENTS context)
find_path(KILN_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(KILN_SLEEF NAMES libsleef.so.3 REQUIRED)

# Linked statically, libarchive brings only the format and the filters that bundles use.
find_path(KILN_ARCHIVE_INCLUDE_DIR archive.h REQUIRED)
find_library(KILN_ARCHIVE NAMES libarchive.a archive REQUIRED)
find_library(KILN_LZMA NAMES liblzma.a lzma REQUIRED)
find_library(KILN_ZSTD zstd REQUIRED)
find_package(ZLIB REQUIRED)
add_library(kiln_archive INTERFACE)
target_include_directories(kiln_archive SYSTEM INTERFACE ${KILN_ARCHIVE_INCLUDE_DIR})
target_link_libraries(kiln_archive INTERFACE ${KILN_ARCHIVE} ${KILN_LZMA} ${KILN_ZSTD} ZLIB::ZLIB)

find_package(MLIR 22.1 CONFIG HINTS /usr/lib/llvm-22)
if(NOT MLIR_FOUND)
  message(FATAL_ERROR "MLIR 22 was not found (set MLIR_DIR). ${kiln_setup_hint}.")
endif()
if(TARGET zstd::libzstd_shared)
  # LLVM takes the same zstd as bundles do, which is static in a portable build.
  set_target_properties(zstd::libzstd_shared PROPERTIES IMPORTED_LOCATION ${KILN_ZSTD} IMPORTED_LOCATION_RELEASE ${KILN_ZSTD})
endif()

# cuda.h and libdevice, from a toolkit, from the copy that tools/dev keeps, or from pip's.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /nvidia/cu13 OUTPUT_VARIABLE kiln_pip_cuda_roots)
set(kiln_cuda_roots ${CUDAToolkit_ROOT} $ENV{CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH}
  ${PROJECT_SOURCE_DIR}/.deps/cuda/nvidia/cu13 /usr/local/cuda /opt/cuda /usr/lib/cuda
  ${kiln_pip_cuda_roots})
find_path(KILN_CUDA_INCLUDE_DIR cuda.h HINTS ${kiln_cuda_roots} PATH_SUFFIXES include)
find_file(KILN_LIBDEVICE libdevice.10.bc HINTS ${kiln_cuda_roots} PATH_SUFFIXES nvvm/libdevice)
find_program(KILN_PTXAS ptxas HINTS ${kiln_cuda_roots} PATH_SUFFIXES bin)
if(NOT KILN_CUDA_INCLUDE_DIR OR NOT KILN_LIBDEVICE)
  message(FATAL_ERROR
    "CUDA's cuda.h and libdevice were not found (set CUDAToolkit_ROOT). ${kiln_setup_hint}.")
endif()
