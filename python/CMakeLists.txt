# The Python package. In the build tree it is python/kiln, laid out as the wheel is.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; s = u.find_spec('tvm_ffi'); s and print(*s.submodule_search_locations)"
  OUTPUT_VARIABLE tvm_ffi_directory OUTPUT_STRIP_TRAILING_WHITESPACE)
find_path(KILN_DLPACK_INCLUDE_DIR dlpack/dlpack.h HINTS ${tvm_ffi_directory}/include PATH_SUFFIXES tvm_ffi/include)
if(NOT KILN_DLPACK_INCLUDE_DIR)
  message(FATAL_ERROR "DLPack 1.3 was not found (set KILN_DLPACK_INCLUDE_DIR). ${kiln_setup_hint}.")
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/kiln)
add_library(kiln_python MODULE
  native/arguments.cpp
  native/array.cpp
  native/array_factory.cpp
  native/catalogue.cpp
  native/framework.cpp
  native/kept_table.cpp
  native/kernels.cpp
  native/lists.cpp
  native/module.cpp
  native/operators.cpp)
kiln_compile_by_folder(kiln_python)
target_include_directories(kiln_python SYSTEM PRIVATE ${KILN_DLPACK_INCLUDE_DIR})
target_compile_definitions(kiln_python PRIVATE Py_LIMITED_API=0x030B0000 KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln_python PRIVATE
  kiln kiln_build_options Python::Module Boost::headers fmt::fmt-header-only ${CMAKE_DL_LIBS})
target_link_options(kiln_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
set_target_properties(kiln_python PROPERTIES
  OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kiln
  kiln/*.py kiln/*.pyi kiln/py.typed)
file(MAKE_DIRECTORY ${package}/torch)
foreach(file IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kiln/${file} ${package}/${file} SYMBOLIC)
endforeach()
foreach(folder ${CMAKE_INSTALL_BINDIR} ${CMAKE_INSTALL_LIBDIR} ${CMAKE_INSTALL_INCLUDEDIR})
  file(CREATE_LINK ../../${folder} ${package}/${folder} SYMBOLIC)
endforeach()

# The operators' signatures, for editors and type checkers.
set(stubs ${package}/ops.pyi ${package}/torch/_library.pyi ${package}/torch/nn.pyi)
add_custom_command(
  OUTPUT ${stubs}
  COMMAND ${Python_EXECUTABLE} -B -m kiln._stubs
  DEPENDS kiln kiln_python kiln/_stubs.py kiln/_catalogue.py
  COMMENT "Writing the Python stubs")
add_custom_target(kiln_python_stubs ALL DEPENDS ${stubs})

# A wheel installs this component beside the rest; its Python files come from pyproject.toml.
install(TARGETS kiln_python DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${package}/ops.pyi DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${package}/torch/_library.pyi ${package}/torch/nn.pyi
  DESTINATION torch COMPONENT python EXCLUDE_FROM_ALL)
