# What find_package(axle) reads: the targets axle::axle and axle::runtime, and axle_add_model.
cmake_policy(VERSION 4.4)

# The runtime is C++, so even a C application links as C++.
if(NOT CMAKE_CXX_COMPILER_LOADED)
  enable_language(CXX)
endif()
include(CMakeFindDependencyMacro)
find_dependency(Threads)

if(NOT TARGET axle::axle)
  add_executable(axle::axle IMPORTED)
  set_target_properties(axle::axle PROPERTIES IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/bin/axle")
  add_library(axle::runtime STATIC IMPORTED)
  set_target_properties(axle::runtime PROPERTIES
    IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/lib/libaxle_runtime.a"
    IMPORTED_LINK_INTERFACE_LANGUAGES CXX
    INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}/include"
    INTERFACE_LINK_LIBRARIES "Threads::Threads;${CMAKE_DL_LIBS}")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/axle_add_model.cmake")
