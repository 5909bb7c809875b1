list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# Links MLIR libraries, and the LLVM under them, statically.
#
# Packaged MLIR names the shared libLLVM as a dependency. This puts the static components in its
# place, so that an install needs no LLVM and two LLVMs can share a process.
function(kiln_link_mlir_statically target)
  llvm_map_components_to_libnames(components
    BitReader FrontendOpenMP IPO Linker NVPTXCodeGen NVPTXDesc NVPTXInfo OrcJIT Passes nativecodegen)
  foreach(library IN LISTS MLIR_EXPORTED_TARGETS)
    if(TARGET ${library})
      get_target_property(dependencies ${library} INTERFACE_LINK_LIBRARIES)
      if(LLVM IN_LIST dependencies)
        list(REMOVE_ITEM dependencies LLVM)
        set_target_properties(${library} PROPERTIES
          INTERFACE_LINK_LIBRARIES "${dependencies};${components}")
      endif()
    endif()
  endforeach()
  target_link_libraries(${target} PUBLIC ${ARGN} ${components})
endfunction()
