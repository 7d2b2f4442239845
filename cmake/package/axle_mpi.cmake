# The part of the package that a build without MPI lacks.
if(NOT TARGET axle::mpi)
  add_library(axle::mpi SHARED IMPORTED)
  set_target_properties(axle::mpi PROPERTIES
    IMPORTED_LOCATION "${prefix}lib/libaxle_mpi.so"
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}include")
endif()
