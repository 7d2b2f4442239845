# Axle inside another project, by FetchContent or add_subdirectory. It is built as a project of its own and imported as
# find_package would, because the other's flags could break it: no optimisation, -ffast-math, hidden symbols, or a
# standard library that is not MLIR's.
if(CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "The axle command must run on this machine. To build for another, set AXLE_RUNTIME_ONLY for the "
                      "runtime, and compile the models with an installed axle; see docs/install.md.")
endif()

set(AXLE_CMAKE_ARGS "" CACHE STRING "Further arguments for configuring Axle itself")
set(folder "${PROJECT_BINARY_DIR}/build")

string(REPLACE " Multi-Config" "" generator "${CMAKE_GENERATOR}")
execute_process(
  COMMAND "${CMAKE_COMMAND}" -S "${PROJECT_SOURCE_DIR}" -B "${folder}" -G "${generator}" --log-level=WARNING
          "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}" "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}"
          "-DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
          "-DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}"
          -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DAXLE_BUILD_TESTS=OFF -DAXLE_WERROR=${AXLE_WERROR}
          ${AXLE_CMAKE_ARGS}
  OUTPUT_QUIET
  RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "Axle cannot be built here, for the reason above. ${PROJECT_SOURCE_DIR}/docs/install.md lists "
                      "what it needs.")
endif()

include("${folder}/lib/cmake/axle/axleConfig.cmake")
get_directory_property(targets IMPORTED_TARGETS)
list(FILTER targets INCLUDE REGEX "^axle::")
set(products "")
foreach(target IN LISTS targets)
  set_target_properties(${target} PROPERTIES IMPORTED_GLOBAL ON)
  add_dependencies(${target} axle_build)
  get_target_property(product ${target} IMPORTED_LOCATION)
  list(APPEND products "${product}")
endforeach()

set(jobs "$ENV{CMAKE_BUILD_PARALLEL_LEVEL}")
if(NOT jobs)
  include(ProcessorCount)
  ProcessorCount(jobs)
endif()
add_custom_target(axle_build COMMAND "${CMAKE_COMMAND}" --build "${folder}" --parallel ${jobs}
                  BYPRODUCTS ${products} COMMENT "Building Axle" USES_TERMINAL VERBATIM)
