# Built with a cross compiler, as an application for another machine would be.
cmake_minimum_required(VERSION 3.25)
project(axle_runner LANGUAGES CXX)

set(AXLE_RUNTIME_ONLY ON)
add_subdirectory(../../.. axle EXCLUDE_FROM_ALL)
add_executable(runner runner.cc)
target_compile_features(runner PRIVATE cxx_std_20)
target_link_libraries(runner PRIVATE axle_runtime)
