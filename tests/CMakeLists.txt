find_package(GTest REQUIRED)
include(GoogleTest)
# The C here stands for applications, of which the headers ask no more than this.
set(CMAKE_C_STANDARD 99)

# axle_add_test(NAME SOURCES files... LIBRARIES targets...) makes one GoogleTest program and registers its tests.
function(axle_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  # Tests are long to compile and spend their time in the libraries.
  target_compile_options(${name} PRIVATE -O0)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES LABELS cxx)
endfunction()

# tools/test.sh makes this environment, which has PyTorch and `transformers`.
find_program(AXLE_ORACLE_PYTHON python NO_DEFAULT_PATH
             PATHS $ENV{XDG_CACHE_HOME}/axle/oracles/bin $ENV{HOME}/.cache/axle/oracles/bin)

add_subdirectory(types)
add_subdirectory(trace)
add_subdirectory(runtime)
add_subdirectory(lower)
add_subdirectory(conformance)
add_subdirectory(fuzz)
add_subdirectory(tools)
add_subdirectory(models)
add_subdirectory(onnx)

add_executable(growth EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/bench/growth.cc)
target_link_libraries(growth PRIVATE axle_lower axle_runtime axle_trace)
