add_library(axle_trace STATIC
  assemble.cc
  builder.cc
  composites.cc
  declarations.cc
  gradient.cc
  initial.cc
  layers.cc
  leaves.cc
  optim.cc
  options.cc
  primitives.cc
  random.cc
  recorder.cc
  scan.cc
  sequence.cc
  text.cc
  to_text.cc
  tracing.cc
  training.cc)
target_include_directories(axle_trace PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(axle_trace
  PUBLIC axle_types absl::status absl::statusor
  PRIVATE absl::cleanup absl::function_ref absl::str_format absl::strings nlohmann_json::nlohmann_json)
