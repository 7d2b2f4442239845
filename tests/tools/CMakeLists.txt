find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

set(traced "")
foreach(source IN ITEMS small.cc awkward.cc counter.cc exchange.cc learner.cc ${PROJECT_SOURCE_DIR}/examples/bigram.cc)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET source STEM name)
  add_custom_command(OUTPUT ${name}.mlir COMMAND axle dump ${source} > ${name}.mlir DEPENDS axle ${source} VERBATIM)
  list(APPEND traced ${CMAKE_CURRENT_BINARY_DIR}/${name}.mlir)
endforeach()
add_custom_target(traced_models ALL DEPENDS ${traced})

# The tests compile these two themselves. This gives editors and lint their flags and headers.
axle_add_model(small SOURCES ${CMAKE_CURRENT_BINARY_DIR}/small.mlir)
axle_add_model(union SOURCES ${CMAKE_CURRENT_BINARY_DIR}/awkward.mlir)
add_dependencies(small traced_models)
add_dependencies(union traced_models)
add_library(applications OBJECT application.c application.cc fast_math.c)
target_link_libraries(applications PRIVATE small union)
# Likewise for the tutorial's.
axle_add_model(spiral SOURCES ${PROJECT_SOURCE_DIR}/examples/tutorial/spiral.cc CPU native)
add_library(tutorial OBJECT ${PROJECT_SOURCE_DIR}/examples/tutorial/predict.c ${PROJECT_SOURCE_DIR}/examples/tutorial/train.cc)
target_link_libraries(tutorial PRIVATE spiral)

foreach(suite IN ITEMS flags.Flags source.Sources run.Run run.Bench header.Header header.OlderCpus
                       cmake.Installed cmake.Fetched cmake.Packages checkpoint.Checkpoints demo.Demo spills.Spills
                       dump.Dot dump.Page)
  string(REPLACE "." "_test.py;${PROJECT_BINARY_DIR};" arguments ${suite})
  add_test(NAME tools.${suite} COMMAND Python3::Interpreter -B ${arguments} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(tools.${suite} PROPERTIES SKIP_REGULAR_EXPRESSION "OK \\(skipped=")
endforeach()

# These need NumPy and PyTorch.
foreach(suite IN ITEMS manual python)
  add_test(NAME tools.${suite} COMMAND ${AXLE_ORACLE_PYTHON} -B ${suite}_test.py ${PROJECT_BINARY_DIR}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()
