# kiln_compiler_core holds the compiler; kiln_compiler is the shared library that the runtime opens.
include(KilnMlir)

set(LLVM_TARGET_DEFINITIONS dialect/kiln.td)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/dialect ${CMAKE_CURRENT_BINARY_DIR}/passes)
include_directories(SYSTEM ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
mlir_tablegen(dialect/dialect.h.inc -gen-dialect-decls)
mlir_tablegen(dialect/dialect.cpp.inc -gen-dialect-defs)
mlir_tablegen(dialect/enums.h.inc -gen-enum-decls)
mlir_tablegen(dialect/enums.cpp.inc -gen-enum-defs)
mlir_tablegen(dialect/types.h.inc -gen-typedef-decls --typedefs-dialect=kiln)
mlir_tablegen(dialect/types.cpp.inc -gen-typedef-defs --typedefs-dialect=kiln)
mlir_tablegen(dialect/attributes.h.inc -gen-attrdef-decls --attrdefs-dialect=kiln)
mlir_tablegen(dialect/attributes.cpp.inc -gen-attrdef-defs --attrdefs-dialect=kiln)
mlir_tablegen(dialect/operations.h.inc -gen-op-decls)
mlir_tablegen(dialect/operations.cpp.inc -gen-op-defs)
set(LLVM_TARGET_DEFINITIONS passes/passes.td)
mlir_tablegen(passes/passes.h.inc -gen-pass-decls -name Kiln)
add_custom_target(kiln_tablegen DEPENDS ${TABLEGEN_OUTPUT})

# Layouts need no MLIR, so their tests link them alone.
add_library(kiln_layout STATIC
  layout/dot_layout.cpp
  layout/flat_layout.cpp
  layout/linear_layout.cpp
  layout/shared_layout.cpp
  layout/staging.cpp)
target_link_libraries(kiln_layout PRIVATE kiln_build_options)
kiln_compile_by_folder(kiln_layout)

add_library(kiln_compiler_core STATIC
  analysis/axis_analysis.cpp
  analysis/index_arithmetic.cpp
  analysis/shared_allocation.cpp
  analysis/skippable_work.cpp
  analysis/slice.cpp
  dialect/dialect.cpp
  dialect/expr.cpp
  dialect/verifiers.cpp
  import/casts.cpp
  import/elementwise.cpp
  import/import.cpp
  import/launch_facts.cpp
  lowering/bessel.cpp
  lowering/communication.cpp
  lowering/conversions.cpp
  lowering/distribute.cpp
  lowering/dot.cpp
  lowering/effects.cpp
  lowering/fast_approximations.cpp
  lowering/float_division.cpp
  lowering/gaussian_tails.cpp
  lowering/histogram.cpp
  lowering/integers.cpp
  lowering/lower_maths.cpp
  lowering/memory.cpp
  lowering/movement.cpp
  lowering/reduction.cpp
  lowering/shared_matrix.cpp
  lowering/shifting.cpp
  lowering/thread_values.cpp
  lowering/vector_access.cpp
  passes/assign_layouts.cpp
  passes/cluster_loads.cpp
  passes/fuse_multiply_add.cpp
  passes/insert_barriers.cpp
  passes/layout_groups.cpp
  passes/pipeline_loads.cpp
  passes/plan_dots.cpp
  passes/print_axes.cpp
  passes/relax_precision.cpp
  passes/remove_dead_code.cpp
  passes/thread_copies.cpp
  pipeline.cpp
  report.cpp
  targets/code_generation.cpp
  targets/cpu/accurate_forms.cpp
  targets/cpu/buffers.cpp
  targets/cpu/cpu_machine.cpp
  targets/cpu/dot.cpp
  targets/cpu/elementwise.cpp
  targets/cpu/lanes.cpp
  targets/cpu/lower_vectors.cpp
  targets/cpu/masks.cpp
  targets/cpu/place.cpp
  targets/cpu/plan.cpp
  targets/cpu/prepare.cpp
  targets/cpu/reduction.cpp
  targets/cpu/sweep.cpp
  targets/cpu/tile_values.cpp
  targets/cpu/vectorise.cpp
  targets/cuda/cuda_target.cpp
  targets/cuda/cuda_thread.cpp
  targets/cuda/dependent_launch.cpp
  targets/cuda/hopper/cluster.cpp
  targets/cuda/hopper/instructions.cpp
  targets/cuda/hopper/ping_pong.cpp
  targets/cuda/hopper/producer.cpp
  targets/cuda/hopper/queues.cpp
  targets/cuda/hopper/wgmma.cpp
  targets/cuda/inline_ptx.cpp
  targets/cuda/libdevice.cpp
  targets/emulator/emulator_target.cpp
  targets/host.cpp
  targets/host_loader.cpp
  targets/target.cpp)
add_dependencies(kiln_compiler_core kiln_tablegen)
target_include_directories(kiln_compiler_core SYSTEM PUBLIC
  ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS} ${PROJECT_BINARY_DIR})
target_precompile_headers(kiln_compiler_core PRIVATE
  <mlir/Analysis/DataFlowFramework.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Pass/Pass.h>)
set_source_files_properties(targets/cuda/libdevice.cpp PROPERTIES
  COMPILE_DEFINITIONS KILN_LIBDEVICE="${KILN_LIBDEVICE}"
  OBJECT_DEPENDS ${KILN_LIBDEVICE}
  SKIP_PRECOMPILE_HEADERS ON)
kiln_compile_by_folder(kiln_compiler_core)
kiln_link_mlir_statically(kiln_compiler_core
  MLIRAnalysis MLIRArithToLLVM MLIRBuiltinToLLVMIRTranslation MLIRControlFlowToLLVM MLIRFuncDialect
  MLIRLLVMIRTransforms MLIRLLVMToLLVMIRTranslation MLIRMathToLLVM MLIRSCFToControlFlow
  MLIRTargetLLVMIRExport MLIRTransforms MLIRUBToLLVM MLIRVectorToLLVM)
target_link_libraries(kiln_compiler_core PUBLIC kiln_dsl kiln_layout kiln_build_options)

add_library(kiln_compiler MODULE entry.cpp thread_storage.cpp)
target_link_libraries(kiln_compiler PRIVATE kiln_compiler_core kiln_dsl kiln_build_id)
target_link_options(kiln_compiler PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map ${kiln_no_undefined}
  LINKER:-z,nodelete LINKER:--wrap=__cxa_atexit LINKER:--wrap=__cxa_thread_atexit)
set_target_properties(kiln_compiler PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS kiln_compiler LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

# Code for `cpu` calls SLEEF. Distributions have no static build of it, so an install carries a copy.
file(REAL_PATH ${KILN_SLEEF} sleef)
configure_file(${sleef} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libkiln_sleef.so COPYONLY)
install(FILES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libkiln_sleef.so DESTINATION ${CMAKE_INSTALL_LIBDIR})
