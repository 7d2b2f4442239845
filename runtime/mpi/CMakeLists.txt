# What only sharded models link. Without MPI, all else still builds.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND OR CMAKE_CROSSCOMPILING)
  message(STATUS "MPI was not found, so sharded models will compile but not run")
  return()
endif()

add_library(axle_mpi SHARED job.cc nccl.cc)
add_library(axle::mpi ALIAS axle_mpi)
target_include_directories(axle_mpi
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>
  PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(axle_mpi PUBLIC axle_type_headers PRIVATE MPI::MPI_CXX ${CMAKE_DL_LIBS})
set_target_properties(axle_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
configure_file(${PROJECT_SOURCE_DIR}/cmake/package/axle_mpi.cmake ${PROJECT_BINARY_DIR}/${axle_scripts}/ COPYONLY)
