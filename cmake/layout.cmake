# Lays the build folder out as an installation: bin/axle finds include/ and lib/ beside it, and find_package(axle) takes
# either. Each list names the files of one component of the installation.

# The runtime's own headers, and those of types/ that they include.
set(axle_runtime_headers axle/abi.h axle/dtype.h axle/name.h axle/narrow_float.h)
set(axle_compiler_headers "")
file(REMOVE_RECURSE ${PROJECT_BINARY_DIR}/include)
foreach(part IN ITEMS types trace runtime)
  set(from ${PROJECT_SOURCE_DIR}/${part}/include)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${from} ${from}/*.h)
  foreach(header IN LISTS headers)
    cmake_path(GET header PARENT_PATH folder)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/${folder})
    file(CREATE_LINK ${from}/${header} ${PROJECT_BINARY_DIR}/include/${header} SYMBOLIC)
  endforeach()
  if(part STREQUAL "runtime")
    list(APPEND axle_runtime_headers ${headers})
  else()
    list(APPEND axle_compiler_headers ${headers})
  endif()
endforeach()
# Only the command itself starts a trace.
list(REMOVE_ITEM axle_compiler_headers ${axle_runtime_headers} axle/tracing.h)

set(axle_runtime_scripts axleConfig.cmake axle_add_model.cmake)
set(axle_compiler_scripts axle_command.cmake)
set(axle_scripts lib/cmake/axle)
foreach(script IN LISTS axle_runtime_scripts axle_compiler_scripts)
  if(NOT AXLE_RUNTIME_ONLY OR script IN_LIST axle_runtime_scripts)
    configure_file(${CMAKE_CURRENT_LIST_DIR}/package/${script} ${axle_scripts}/${script} COPYONLY)
  endif()
endforeach()
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${axle_scripts}/axleConfigVersion.cmake COMPATIBILITY SameMajorVersion)
list(APPEND axle_runtime_scripts axleConfigVersion.cmake)
# The build folder itself serves as axle_DIR too.
foreach(script IN ITEMS axleConfig.cmake axleConfigVersion.cmake)
  file(CREATE_LINK ${axle_scripts}/${script} ${PROJECT_BINARY_DIR}/${script} SYMBOLIC)
endforeach()
