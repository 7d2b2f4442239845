# What an application links beside a compiled object.
add_library(axle_runtime STATIC
  arguments.cc
  buffer.cc
  device.cc
  dlpack.cc
  error.cc
  initial.cc
  model.cc
  panels.cc
  quantise.cc
  session.cc
  shape.cc
  state.cc
  team.cc
  cpu/cpu_device.cc
  cpu/machine.cc
  cpu/thread_pool.cc
  cuda/cuda_device.cc
  cuda/driver.cc
  cuda/emulated_driver.cc
  cuda/emulated_kernel.cc
  cuda/fiber.cc
  cuda/gpu.cc
  cuda/launcher.cc
  cuda/tensor_maps.cc
  cuda/warp_groups.cc
  cuda/warp_matrices.cc
  files/convert.cc
  files/file.cc
  files/json.cc
  files/npy.cc
  files/safetensors.cc
  files/stored_tensor.cc
  files/tensor_file.cc)
add_library(axle::runtime ALIAS axle_runtime)
target_include_directories(axle_runtime
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(axle_runtime
  PUBLIC axle_type_headers
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS} $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# An application that links with --gc-sections keeps only what it calls.
target_compile_options(axle_runtime PRIVATE -ffunction-sections -fdata-sections)
# Initialisers and quantising give the same bits on machines that could fuse their arithmetic.
target_compile_options(axle_runtime PRIVATE -ffp-contract=off)
# Headers are parsed once, so size matters more there than speed.
set_source_files_properties(files/json.cc files/safetensors.cc PROPERTIES COMPILE_OPTIONS -Os)

add_subdirectory(mpi)
