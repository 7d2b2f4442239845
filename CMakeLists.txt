cmake_minimum_required(VERSION 4.4)
project(axle VERSION 0.1.0 LANGUAGES C CXX)

option(AXLE_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(AXLE_RUNTIME_ONLY "Build only the runtime, as for a machine of another architecture" OFF)
option(AXLE_WERROR "Treat compiler warnings as errors" OFF)

# The runtime alone also builds with older compilers, since those for the machines that models are deployed to lag.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16 AND NOT AXLE_RUNTIME_ONLY)
  message(FATAL_ERROR "Axle needs GCC 16, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. Set CXX.")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Debian's Abseil includes <ciso646>, which has a #warning.
add_compile_options(-Wall -Wextra -Wno-cpp $<$<BOOL:${AXLE_WERROR}>:-Werror>)

find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(types)
add_subdirectory(runtime)
if(AXLE_RUNTIME_ONLY)
  return()
endif()

find_package(absl REQUIRED)
add_subdirectory(trace)
add_subdirectory(lower)
add_subdirectory(tools)

if(AXLE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
