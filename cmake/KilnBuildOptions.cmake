# kiln_build_options: how Kiln's own code is compiled. None of it reaches users.
include(CheckLinkerFlag)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree is laid out as an install is.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_library(kiln_build_options INTERFACE)
target_include_directories(kiln_build_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(kiln_build_options INTERFACE
  -Wall -Wextra $<$<BOOL:${KILN_WARNINGS_AS_ERRORS}>:-Werror>
  # The interpreter is the reference, so its products and sums round separately.
  -ffp-contract=off
  -ffunction-sections -fdata-sections -fno-semantic-interposition
  -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
target_link_options(kiln_build_options INTERFACE LINKER:--gc-sections LINKER:--as-needed)

if(KILN_SANITIZE)
  add_compile_options(-fsanitize=${KILN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${KILN_SANITIZE})
else()
  # A sanitizer's symbols come from the program.
  set(kiln_no_undefined LINKER:--no-undefined)
endif()

check_linker_flag(CXX -fuse-ld=lld KILN_HAS_LLD)
if(KILN_HAS_LLD)
  target_link_options(kiln_build_options INTERFACE -fuse-ld=lld)
endif()

# A server ships libkiln alone, so code that a cached launch does not run, and the thin glue of some
# operators, is made small, not fast.
function(kiln_optimise_for_size target)
  file(GLOB small RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  # Those files share precompiled headers, which must have the same options.
  kiln_precompile_libraries(${target})
  get_target_property(others ${target} SOURCES)
  list(REMOVE_ITEM others ${small})
  set_property(SOURCE ${others} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  set_property(SOURCE ${small} ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/cmake_pch.hxx.cxx
    APPEND PROPERTY COMPILE_OPTIONS "$<$<CONFIG:Release>:-Oz;-fno-asynchronous-unwind-tables>")
endfunction()

# Parsing these takes half the time of most files.
function(kiln_precompile_libraries target)
  target_precompile_headers(${target} PRIVATE <fmt/ranges.h> <algorithm> <chrono> <cmath> <functional>
    <list> <map> <memory> <mutex> <optional> <ranges> <set> <span> <string> <vector> ${ARGN})
endfunction()
