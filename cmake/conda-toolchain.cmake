# Builds with what tools/setup/conda installs. The result runs wherever glibc 2.28 does.
cmake_path(SET kiln_conda NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../.deps/conda)
file(GLOB kiln_gcc ${kiln_conda}/lib/gcc/x86_64-conda-linux-gnu/12.*)
file(GLOB kiln_static_runtime ${kiln_conda}-runtime/lib/gcc/*/*/libstdc++.a)

set(CMAKE_C_COMPILER ${kiln_conda}/bin/clang)
set(CMAKE_CXX_COMPILER ${kiln_conda}/bin/clang++)
set(CMAKE_SYSROOT ${kiln_conda}/x86_64-conda-linux-gnu/sysroot)
# Clang's default configuration there would tie each binary to the environment's own libraries.
set(CMAKE_C_FLAGS_INIT "--no-default-config \"--gcc-install-dir=${kiln_gcc}\"")
set(CMAKE_CXX_FLAGS_INIT ${CMAKE_C_FLAGS_INIT})
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -nostdlib++ -pthread")
endforeach()
# The C++ runtime stays shared, so that exceptions and locales are one with the user's program. Only
# what its oldest version lacks, such as std::filesystem, is linked statically.
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT
  "\"${kiln_conda}-baseline/lib/libstdc++.so.6\" \"${kiln_static_runtime}\" -lgcc -lm -ldl")

set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
list(PREPEND CMAKE_PREFIX_PATH ${kiln_conda} ${kiln_conda}-mlir ${kiln_conda}-boost)
set(KILN_ZSTD ${kiln_conda}/lib/libzstd.a CACHE FILEPATH "zstd, which not every system has")
# A conda environment's linker would not find the system's zlib when it links a program with Kiln.
set(ZLIB_USE_STATIC_LIBS ON)

# The module uses Python's stable ABI, so it suits any Python, whichever of them runs pip.
if(SKBUILD)
  set(Python_EXECUTABLE ${kiln_conda}/bin/python)
  set(Python_ROOT_DIR ${kiln_conda})
  set(Python_INCLUDE_DIR ${kiln_conda}/include/python3.11)
endif()
