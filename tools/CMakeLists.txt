find_package(CLI11 REQUIRED)

# The build folder is laid out as an installation: bin/axle finds include/ and lib/ beside it, from anywhere.
file(REMOVE_RECURSE ${PROJECT_BINARY_DIR}/include)
foreach(part IN ITEMS types trace runtime)
  set(from ${PROJECT_SOURCE_DIR}/${part}/include)
  file(GLOB_RECURSE ${part}_headers CONFIGURE_DEPENDS RELATIVE ${from} ${from}/*.h)
  foreach(header IN LISTS ${part}_headers)
    cmake_path(GET header PARENT_PATH folder)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/${folder})
    file(CREATE_LINK ${from}/${header} ${PROJECT_BINARY_DIR}/include/${header} SYMBOLIC)
  endforeach()
endforeach()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/axleConfigVersion.cmake COMPATIBILITY SameMinorVersion)
foreach(file IN ITEMS axleConfig.cmake axle_add_model.cmake)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/${file} ${PROJECT_BINARY_DIR}/${file} COPYONLY)
endforeach()

add_executable(axle
  command/bench.cc
  command/call.cc
  command/ceilings.cc
  command/compile.cc
  command/header.cc
  command/identifiers.cc
  command/inspect.cc
  command/main.cc
  command/model.cc
  command/print.cc
  command/random_data.cc
  command/run.cc
  command/signature.cc
  command/system.cc)
target_include_directories(axle PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(axle PRIVATE
  axle_lower axle_runtime axle_trace axle_types absl::statusor absl::str_format absl::strings CLI11::CLI11
  nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
# A model's sources are linked against nothing: they find all of the tracer in the command that loads them.
set_property(TARGET axle PROPERTY LINK_LIBRARY_OVERRIDE "WHOLE_ARCHIVE,axle_trace,axle_types")
target_link_options(axle PRIVATE "LINKER:--export-dynamic-symbol=_Z*4axle*")

list(APPEND runtime_headers axle/abi.h axle/dtype.h axle/name.h axle/narrow_float.h)
list(JOIN runtime_headers "\",\"" runtime_headers)
set_property(SOURCE command/compile.cc PROPERTY COMPILE_DEFINITIONS AXLE_RUNTIME_HEADERS="${runtime_headers}")
set_property(SOURCE command/main.cc PROPERTY COMPILE_DEFINITIONS AXLE_VERSION="${PROJECT_VERSION}")
# Its loops must reach the machine's peak in a debug build too.
set_property(SOURCE command/ceilings.cc PROPERTY COMPILE_OPTIONS -O2 -ffp-contract=fast)

add_executable(axle::axle ALIAS axle)
add_library(axle::runtime ALIAS axle_runtime)
include(${PROJECT_SOURCE_DIR}/cmake/axle_add_model.cmake)
