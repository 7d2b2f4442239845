# Built with a cross compiler, as an application for another machine would be.
cmake_minimum_required(VERSION 4.4)
project(axle_runner LANGUAGES CXX)

set(AXLE_RUNTIME_ONLY ON)
add_subdirectory(../../.. axle EXCLUDE_FROM_ALL)
add_executable(runner runner.cc)
target_compile_features(runner PRIVATE cxx_std_23)
target_link_libraries(runner PRIVATE axle_runtime)
