find_package(CLI11 REQUIRED)

add_executable(axle
  command/bench.cc
  command/call.cc
  command/ceilings.cc
  command/compile.cc
  command/dot.cc
  command/header.cc
  command/identifiers.cc
  command/inspect.cc
  command/main.cc
  command/mistake.cc
  command/model.cc
  command/page.cc
  command/print.cc
  command/random_data.cc
  command/ranks.cc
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

list(JOIN axle_runtime_headers "\",\"" runtime_headers)
set_property(SOURCE command/compile.cc PROPERTY COMPILE_DEFINITIONS AXLE_RUNTIME_HEADERS="${runtime_headers}")
set_property(SOURCE command/main.cc PROPERTY COMPILE_DEFINITIONS AXLE_VERSION="${PROJECT_VERSION}")
# Its loops must reach the machine's peak in a debug build too.
set_property(SOURCE command/ceilings.cc PROPERTY COMPILE_OPTIONS -O2 -ffp-contract=fast)

add_subdirectory(command/page)

# The command opens it only to run a sharded model.
if(TARGET axle_mpi)
  add_dependencies(axle axle_mpi)
endif()

add_executable(axle::axle ALIAS axle)
include(${PROJECT_SOURCE_DIR}/cmake/package/axle_add_model.cmake)
