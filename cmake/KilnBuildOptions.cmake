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

# kiln_compile_by_folder(TARGET [SMALL GLOB...])
#
# Compiles the sources of each top folder as one unit, as most of a file's time goes into headers and
# templates that its neighbours use too. A source with options of its own is still compiled alone.
#
# A server ships libkiln alone, so SMALL names the code that a cached launch does not run, which is
# optimised for size.
function(kiln_compile_by_folder target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" SMALL)
  if(given_SMALL)
    file(GLOB small RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${given_SMALL})
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${KILN_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    set(group top)
    if(source MATCHES "^([a-z_]+)/")
      set(group ${CMAKE_MATCH_1})
    endif()
    if(source IN_LIST small)
      string(APPEND group _small)
      set(unit ${source})
      if(KILN_UNITY_BUILD)
        set(unit ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/Unity/unity_${group}_cxx.cxx)
      endif()
      set_property(SOURCE ${unit} PROPERTY COMPILE_OPTIONS "$<$<CONFIG:Release>:-Oz;-fno-asynchronous-unwind-tables>")
    endif()
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
  endforeach()
endfunction()
