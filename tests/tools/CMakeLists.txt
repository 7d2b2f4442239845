find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

set(traced "")
foreach(source IN ITEMS small.cc awkward.cc counter.cc exchange.cc learner.cc recurrent.cc ${PROJECT_SOURCE_DIR}/examples/bigram.cc)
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

find_package(CUDAToolkit 12 QUIET)
find_path(AXLE_NCCL_HEADER nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_package(MPI REQUIRED COMPONENTS C)
if(CUDAToolkit_FOUND AND AXLE_NCCL_HEADER)
  add_library(nccl_stand_in MODULE nccl_stand_in.cc)
  target_include_directories(nccl_stand_in PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(nccl_stand_in SYSTEM PRIVATE ${AXLE_NCCL_HEADER} ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(nccl_stand_in PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(nccl_stand_in PRIVATE axle::mpi MPI::MPI_C)
endif()

foreach(suite IN ITEMS flags.Flags source.Sources run.Run run.Bench header.Header header.OlderCpus
                       cmake.Installed cmake.Fetched cmake.Packages checkpoint.Checkpoints demo.Demo spills.Spills
                       dump.Dot dump.Page shard.Command shard.Application)
  string(REPLACE "." "_test.py;${PROJECT_BINARY_DIR};" arguments ${suite})
  add_test(NAME tools.${suite} COMMAND Python3::Interpreter -B ${arguments} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(tools.${suite} PROPERTIES SKIP_REGULAR_EXPRESSION "OK \\(skipped=")
endforeach()

# These need NumPy and PyTorch.
foreach(suite IN ITEMS manual python)
  add_test(NAME tools.${suite} COMMAND ${AXLE_ORACLE_PYTHON} -B ${suite}_test.py ${PROJECT_BINARY_DIR}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()
