# What find_package(axle) reads: the target axle::runtime and, with the compiler, axle::axle for axle_add_model.
cmake_policy(VERSION 4.4)

# The runtime is C++, so even a C application links as C++.
if(NOT CMAKE_CXX_COMPILER_LOADED)
  enable_language(CXX)
endif()

block(SCOPE_FOR VARIABLES)
  # Through a link such as /lib, the way up would end at another prefix.
  file(REAL_PATH "${CMAKE_CURRENT_LIST_FILE}" scripts)
  cmake_path(GET scripts PARENT_PATH scripts)
  cmake_path(SET prefix NORMALIZE "${scripts}/../../..")
  if(NOT TARGET axle::runtime)
    add_library(axle::runtime STATIC IMPORTED)
    set_target_properties(axle::runtime PROPERTIES
      IMPORTED_LOCATION "${prefix}lib/libaxle_runtime.a"
      IMPORTED_LINK_INTERFACE_LANGUAGES CXX
      INTERFACE_INCLUDE_DIRECTORIES "${prefix}include"
      INTERFACE_LINK_LIBRARIES "-pthread;${CMAKE_DL_LIBS}")
  endif()
  include("${scripts}/axle_command.cmake" OPTIONAL)
  include("${scripts}/axle_mpi.cmake" OPTIONAL)
  include("${scripts}/axle_add_model.cmake")
endblock()
