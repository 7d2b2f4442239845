add_library(runtime_test_programs STATIC programs.cc)
target_include_directories(runtime_test_programs PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(runtime_test_programs PUBLIC axle_runtime)

axle_add_test(runtime_test
  SOURCES array_test.cc call_test.cc cuda_test.cc dlpack_test.cc emulator_test.cc files_test.cc from_c.c threads_test.cc
  LIBRARIES runtime_test_programs)
axle_add_test(runtime_allocation_test SOURCES allocation_test.cc LIBRARIES runtime_test_programs)

find_package(CUDAToolkit 12 QUIET)
if(CUDAToolkit_FOUND)
  target_sources(runtime_test PRIVATE cuda_header_test.cc)
  target_include_directories(runtime_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()
