add_executable(onnx_bridge bridge.cc)
target_link_libraries(onnx_bridge PRIVATE conformance_support absl::strings nlohmann_json::nlohmann_json)
target_compile_options(onnx_bridge PRIVATE -O0)

function(add_onnx_test target)
  add_test(NAME onnx.${target} COMMAND ${AXLE_ORACLE_PYTHON} -B node_tests.py $<TARGET_FILE:onnx_bridge> ${target} ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endfunction()

add_onnx_test(cpu)
# The other targets run on request: tools/test.sh -C onnx -R onnx
foreach(target IN ITEMS reference emulated cpu_v3 cpu_v2)
  add_onnx_test(${target} CONFIGURATIONS onnx)
endforeach()
