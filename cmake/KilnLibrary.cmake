# libkiln (the language, the runtime and the operators), its headers, and how others find it.
include(CheckCXXSourceCompiles)
include(CMakePackageConfigHelpers)

add_library(kiln SHARED)
add_library(kiln::kiln ALIAS kiln)
target_link_libraries(kiln PRIVATE kiln_dsl kiln_runtime kiln_kernels kiln_build_options)
target_compile_features(kiln PUBLIC cxx_std_20)
# Worker threads and loaded code outlive any dlclose.
target_link_options(kiln PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map ${kiln_no_undefined}
  LINKER:-Bsymbolic-functions LINKER:-z,nodelete LINKER:--wrap=__cxa_atexit)
if(KILN_HAS_LLD)
  target_link_options(kiln PRIVATE LINKER:--icf=safe LINKER:-O2)
endif()
# Each source location in the library's formulas has two relocations, which then take two bits.
check_cxx_source_compiles("#include <features.h>\nstatic_assert(__GLIBC_PREREQ(2, 36)); int main() {}" KILN_HAS_RELR)
if(KILN_HAS_RELR)
  target_link_options(kiln PRIVATE LINKER:-z,pack-relative-relocs)
endif()
# Only what a public header declares, or KILN_PRIVATE_API marks, is exported.
set_target_properties(kiln_dsl kiln_runtime kiln_kernels PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
set_target_properties(kiln PROPERTIES
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map)

foreach(headers ${PROJECT_SOURCE_DIR}/dsl/include ${PROJECT_SOURCE_DIR}/runtime/include
    ${PROJECT_SOURCE_DIR}/kernels/include ${PROJECT_BINARY_DIR}/runtime/include)
  target_include_directories(kiln PUBLIC $<BUILD_INTERFACE:${headers}>)
  install(DIRECTORY ${headers}/ TYPE INCLUDE)
  # `kiln --load FILE.cpp` looks for the headers beside the library, in the build tree too.
  file(GLOB files CONFIGURE_DEPENDS ${headers}/kiln/*.h)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_INCLUDEDIR}/kiln)
  foreach(file IN LISTS files)
    cmake_path(GET file FILENAME name)
    file(CREATE_LINK ${file} ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_INCLUDEDIR}/kiln/${name} SYMBOLIC)
  endforeach()
endforeach()

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
install(TARGETS kiln EXPORT kiln INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT kiln NAMESPACE kiln:: FILE kiln-targets.cmake DESTINATION ${package_directory})
file(RELATIVE_PATH KILN_PACKAGE_TO_BINDIR /${package_directory} /${CMAKE_INSTALL_BINDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/kiln-config.cmake.in kiln-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kiln-config.cmake DESTINATION ${package_directory})
write_basic_package_version_file(kiln-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/kiln-config-version.cmake DESTINATION ${package_directory})

file(RELATIVE_PATH KILN_PKGCONFIG_TO_PREFIX /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(${CMAKE_CURRENT_LIST_DIR}/kiln.pc.in kiln.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kiln.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES LICENSE NOTICE TYPE DOC)
install(DIRECTORY licenses TYPE DOC)
