# The headers alone, which is all that the runtime needs.
add_library(axle_type_headers INTERFACE)
target_include_directories(axle_type_headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

add_library(axle_types STATIC extent.cc infer.cc tensor_type.cc)
target_link_libraries(axle_types PUBLIC axle_type_headers)
