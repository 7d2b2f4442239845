add_executable(
  conformance_test
  array.cc
  bounded.cc
  chains_test.cc
  dot_test.cc
  executable.cc
  fixture.cc
  formulas.cc
  layer_objects_test.cc
  gradient_test.cc
  layers_test.cc
  math_test.cc
  precision_test.cc
  random_data.cc
  random_gradients_test.cc
  random_ops_test.cc
  random_program.cc
  random_test.cc
  random_updates_test.cc
  refusals_test.cc
  serial_test.cc
  sizes_test.cc
  state_test.cc
  tiled_dot_test.cc
  training_test.cc
  values_test.cc
  views_test.cc)
target_link_libraries(conformance_test PRIVATE axle_lower axle_runtime axle_trace absl::cleanup absl::flags
                                               absl::flags_parse absl::str_format GTest::gmock)
target_compile_options(conformance_test PRIVATE -O0)
# These touch every element.
set_source_files_properties(array.cc executable.cc random_data.cc PROPERTIES COMPILE_OPTIONS -O1)

# A process for each test would spend its time loading LLVM. The count is coprime to the number of targets, so every
# shard gets some of each.
set(shard_count 5)
foreach(number RANGE 1 ${shard_count})
  math(EXPR index "${number} - 1")
  add_test(NAME conformance.${number} COMMAND conformance_test)
  set_tests_properties(conformance.${number} PROPERTIES ENVIRONMENT
                                                        "GTEST_TOTAL_SHARDS=${shard_count};GTEST_SHARD_INDEX=${index}")
endforeach()
