add_library(conformance_support OBJECT array.cc executable.cc foreign.cc)
target_link_libraries(conformance_support PUBLIC axle_lower axle_runtime axle_trace absl::cleanup absl::str_format
                                                 GTest::gmock)
target_compile_options(conformance_support PRIVATE -O0)

add_executable(
  conformance_test
  bounded.cc
  chains_test.cc
  dot_test.cc
  fixture.cc
  formulas.cc
  layer_objects_test.cc
  gradient_test.cc
  layers_test.cc
  limits_test.cc
  math_test.cc
  precision_test.cc
  random_data.cc
  random_gradients_test.cc
  random_ops_test.cc
  random_program.cc
  random_test.cc
  random_updates_test.cc
  refusals_test.cc
  scan_test.cc
  serial_test.cc
  shard_test.cc
  sizes_test.cc
  state_test.cc
  thread_job.cc
  tiled_chain_test.cc
  tiled_dot_test.cc
  training_test.cc
  values_test.cc
  views_test.cc
  window_test.cc)
target_link_libraries(conformance_test PRIVATE conformance_support absl::flags absl::flags_parse)
target_compile_options(conformance_test PRIVATE -O0)
# These touch every element.
set_source_files_properties(array.cc executable.cc random_data.cc PROPERTIES COMPILE_OPTIONS -O1)

# A process for each test would spend its time loading LLVM. The count is coprime to the number of targets, so every
# shard gets some of each.
set(shard_count 5)
# A case that runs away ends at these caps. A sanitizer's shadow memory would count against the first.
if(NOT AXLE_SANITIZE)
  math(EXPR bytes "8 << 30")
  set(capped prlimit --data=${bytes} --cpu=1800)
endif()
# The other targets take long there, and share out no tasks that cpu does not.
if(AXLE_SANITIZE STREQUAL "thread")
  set(only_cpu --gtest_filter=*/cpu:*_cpu)
endif()
foreach(number RANGE 1 ${shard_count})
  math(EXPR index "${number} - 1")
  add_test(NAME conformance.${number} COMMAND ${capped} $<TARGET_FILE:conformance_test> ${only_cpu})
  set_tests_properties(conformance.${number} PROPERTIES LABELS cxx ENVIRONMENT
                                                        "GTEST_TOTAL_SHARDS=${shard_count};GTEST_SHARD_INDEX=${index}")
endforeach()
add_test(NAME long.limits COMMAND conformance_test --gtest_also_run_disabled_tests --gtest_filter=*DISABLED_*
         CONFIGURATIONS long)

# The core of the suite again, on AArch64 objects under qemu-user. tools/test.sh installs both programs.
find_program(AXLE_AARCH64_CXX aarch64-linux-gnu-g++)
find_program(AXLE_AARCH64_QEMU qemu-aarch64)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND AXLE_AARCH64_CXX AND AXLE_AARCH64_QEMU)
  include(ExternalProject)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/aarch64)
  ExternalProject_Add(
    aarch64_runner
    SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/aarch64
    BINARY_DIR ${folder}
    CMAKE_ARGS -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=${AXLE_AARCH64_CXX}
    CMAKE_CACHE_ARGS "-DCMAKE_CXX_COMPILER_LAUNCHER:STRING=${CMAKE_CXX_COMPILER_LAUNCHER}"
    BUILD_ALWAYS ON
    INSTALL_COMMAND "")
  # Tests that reset, copy or save their sessions cannot reach one there.
  set(suites Dots. Edges. Gradients. LayerObjects. Layers. Math. Precision. RandomPrograms. Serial. Training.Clips
             Training.Optimisers Views.)
  list(TRANSFORM suites APPEND "*aarch64")
  list(JOIN suites ":" filter)
  add_test(NAME conformance.aarch64 COMMAND conformance_test --gtest_filter=${filter})
  set(runner "'${AXLE_AARCH64_QEMU}' -cpu cortex-a53 -L /usr/aarch64-linux-gnu '${folder}/runner'")
  set_tests_properties(conformance.aarch64 PROPERTIES ENVIRONMENT "AXLE_AARCH64_RUNNER=${runner}")
endif()
