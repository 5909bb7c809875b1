cmake_minimum_required(VERSION 3.25)
project(kiln VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "A Triton-style GPU kernel language embedded in C++20")

option(KILN_BUILD_TESTS "Build the tests and the benchmark" OFF)
option(KILN_WARNINGS_AS_ERRORS "Fail the build on a warning" OFF)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(KilnBuildOptions)
include(KilnDependencies)
include(KilnBuildId)

add_subdirectory(dsl)
add_subdirectory(compiler)
add_subdirectory(runtime)
add_subdirectory(kernels)
include(KilnLibrary)
add_subdirectory(tools)
add_subdirectory(examples)

if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
