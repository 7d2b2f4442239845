cmake_minimum_required(VERSION 4.4)
project(tutorial CXX)

find_package(axle REQUIRED)
axle_add_model(spiral SOURCES spiral.cc TARGET cpu)
add_executable(train train.cc)
target_link_libraries(train PRIVATE spiral)
