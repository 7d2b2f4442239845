option(AXLE_STATIC_LLVM "Link LLVM and MLIR statically, for machines that have neither" OFF)

function(axle_is_llvm_22 result program)
  execute_process(COMMAND ${program} --version OUTPUT_VARIABLE version ERROR_QUIET)
  if(NOT version MATCHES "^22[.]")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# The first on the PATH, so that an active conda environment goes before the system.
find_program(AXLE_LLVM_CONFIG NAMES llvm-config-22 llvm-config NAMES_PER_DIR VALIDATOR axle_is_llvm_22 REQUIRED)
execute_process(COMMAND ${AXLE_LLVM_CONFIG} --prefix OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(MLIR 22.1 CONFIG REQUIRED HINTS ${llvm_prefix})
set(AXLE_LLVM_TOOLS ${LLVM_TOOLS_BINARY_DIR} PARENT_SCOPE)
find_program(AXLE_MLIR_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

set(generated_root ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_root}/lower/dialect)
set(generated_files)

# Generates lower/dialect/DIALECT_PART.h.inc and .cc.inc.
function(axle_tablegen dialect part generator)
  foreach(pair "h;decls" "cc;defs")
    list(GET pair 0 suffix)
    list(GET pair 1 what)
    set(file ${generated_root}/lower/dialect/${dialect}_${part}.${suffix}.inc)
    add_custom_command(
      OUTPUT ${file}
      COMMAND ${AXLE_MLIR_TBLGEN} -gen-${generator}-${what} ${ARGN} -I ${llvm_prefix}/include -I ${PROJECT_SOURCE_DIR}
              --write-if-changed ${CMAKE_CURRENT_SOURCE_DIR}/dialect/${dialect}_ops.td -o ${file}
      DEPENDS dialect/axle_ops.td dialect/${dialect}_ops.td)
    list(APPEND generated_files ${file})
  endforeach()
  set(generated_files ${generated_files} PARENT_SCOPE)
endfunction()

foreach(dialect axle tile)
  axle_tablegen(${dialect} dialect dialect -dialect=${dialect})
  axle_tablegen(${dialect} types typedef -typedefs-dialect=${dialect})
  axle_tablegen(${dialect} ops op "-op-include-regex=^${dialect}[.]")
endforeach()
axle_tablegen(axle attrs attrdef -attrdefs-dialect=axle)
add_custom_target(axle_dialects DEPENDS ${generated_files})

# LLVM, MLIR and the generated dialects, which the compiler keeps from its callers.
add_library(axle_mlir INTERFACE)
add_dependencies(axle_mlir axle_dialects)
target_include_directories(axle_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${generated_root})
if(AXLE_STATIC_LLVM)
  # The exported CMake targets of both projects name the shared libraries, so this takes the archives themselves.
  file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  list(JOIN archives "," archives)
  target_link_libraries(axle_mlir INTERFACE "$<LINK_GROUP:RESCAN,${archives}>" z zstd)
  target_link_options(axle_mlir INTERFACE LINKER:--gc-sections)
else()
  target_link_libraries(axle_mlir INTERFACE MLIR LLVM)
endif()

add_library(
  axle_lower STATIC
  codegen/descriptor.cc
  codegen/launch_programs.cc
  codegen/llvm.cc
  codegen/load_object.cc
  codegen/scalar_ops.cc
  codegen/shuffles.cc
  codegen/tile_lowering.cc
  codegen/tile_memory.cc
  codegen/tile_prefix.cc
  codegen/word_products.cc
  compiler.cc
  cpu/cpu.cc
  cuda/block_dot.cc
  cuda/cuda.cc
  cuda/emulate.cc
  cuda/gpu_kernels.cc
  cuda/overlap.cc
  cuda/ptxas.cc
  cuda/staged_loop.cc
  cuda/staged_operand.cc
  cuda/stage_ring.cc
  cuda/thread_block.cc
  cuda/warp_groups.cc
  cuda/warp_matrices.cc
  dialect/axle.cc
  dialect/axle_verify.cc
  dialect/state_extents.cc
  dialect/tile.cc
  dialect/tile_builder.cc
  fusion/coalesce_axes.cc
  fusion/cones.cc
  fusion/fuse.cc
  fusion/group.cc
  fusion/in_place.cc
  fusion/loop_space.cc
  fusion/nest_writer.cc
  fusion/pack_words.cc
  fusion/pieces.cc
  fusion/plan.cc
  fusion/serial_nests.cc
  fusion/storage.cc
  fusion/weights.cc
  gradient/expand.cc
  gradient/scalar_rules.cc
  gradient/scan_rule.cc
  gradient/shifts.cc
  gradient/tensor_rules.cc
  gradient/windows.cc
  import.cc
  passes/chain_dots.cc
  passes/erase_dead_ops.cc
  passes/hoist_from_scans.cc
  passes/inline_composites.cc
  passes/insert_checks.cc
  passes/mine_strips.cc
  passes/nest_scores.cc
  passes/pad_windows.cc
  passes/scans.cc
  passes/set_precision.cc
  passes/simplify.cc
  passes/tensor_builder.cc
  passes/sink_gathers.cc
  passes/stream_exp_sums.cc
  pipeline.cc
  program.cc
  shard/combine.cc
  shard/cuts.cc
  shard/messages.cc
  shard/shard.cc
  tiling/argument_facts.cc
  tiling/axis_loops.cc
  tiling/block_chain.cc
  tiling/block_contraction.cc
  tiling/blocked_sweep.cc
  tiling/contraction.cc
  tiling/copy_reused_reads.cc
  tiling/dot_schedule.cc
  tiling/few_queries.cc
  tiling/few_rows.cc
  tiling/fold_sweep.cc
  tiling/gpu_tiles.cc
  tiling/hoist_nests.cc
  tiling/kernel_builder.cc
  tiling/kernel_writer.cc
  tiling/mask_bounds.cc
  tiling/nest.cc
  tiling/plan_workspace.cc
  tiling/prepare_dots.cc
  tiling/reducer.cc
  tiling/reuse.cc
  tiling/running_sum.cc
  tiling/reuse_rows.cc
  tiling/rewrite_nest.cc
  tiling/schedule.cc
  tiling/split_reductions.cc
  tiling/staged_matrix.cc
  tiling/tile_nests.cc)
target_include_directories(axle_lower PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/trace/include>)
target_link_libraries(axle_lower PUBLIC axle_types absl::statusor PRIVATE axle_mlir)
target_precompile_headers(axle_lower PRIVATE precompiled.h)
# The compiler spends its time inside LLVM, so its own code is built for build time.
target_compile_options(axle_lower PRIVATE -O1 $<$<CXX_COMPILER_ID:Clang>:-Xclang -fno-pch-timestamp>)

set_property(SOURCE codegen/llvm.cc PROPERTY COMPILE_DEFINITIONS AXLE_SANITIZE="${AXLE_SANITIZE}")

add_subdirectory(math)
add_subdirectory(outline)
add_subdirectory(reference)
