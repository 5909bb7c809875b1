# kiln_build_id defines `kiln::compiler_build_id`. The build runs this same file as a script to write
# its source whenever something that decides the generated code changes.
if(CMAKE_SCRIPT_MODE_FILE)
  set(text "LLVM ${LLVM_VERSION}")
  foreach(input IN LISTS INPUTS)
    file(SHA256 ${input} hash)
    string(APPEND text " ${hash}")
  endforeach()
  string(SHA256 id "${text}")
  string(SUBSTRING ${id} 0 16 id)
  file(WRITE ${OUTPUT}
    "namespace kiln { extern const char* const compiler_build_id = \"${id}\"; }\n")
  return()
endif()

file(GLOB_RECURSE kiln_build_id_inputs CONFIGURE_DEPENDS
  dsl/*.h dsl/*.cpp compiler/*.h compiler/*.cpp compiler/*.td)
list(APPEND kiln_build_id_inputs ${KILN_LIBDEVICE})
add_custom_command(
  OUTPUT ${PROJECT_BINARY_DIR}/build_id.cpp
  COMMAND ${CMAKE_COMMAND} "-DINPUTS=${kiln_build_id_inputs}" -DLLVM_VERSION=${LLVM_PACKAGE_VERSION}
          -DOUTPUT=${PROJECT_BINARY_DIR}/build_id.cpp -P ${CMAKE_CURRENT_LIST_FILE}
  DEPENDS ${kiln_build_id_inputs}
  COMMENT "Hashing the compiler's sources"
  VERBATIM)
add_library(kiln_build_id STATIC ${PROJECT_BINARY_DIR}/build_id.cpp)
set_target_properties(kiln_build_id PROPERTIES CXX_VISIBILITY_PRESET hidden)
