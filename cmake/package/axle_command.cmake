# The part of the package that an installation of only the runtime lacks.
if(NOT TARGET axle::axle)
  add_executable(axle::axle IMPORTED)
  set_target_properties(axle::axle PROPERTIES IMPORTED_LOCATION "${prefix}bin/axle")
endif()
