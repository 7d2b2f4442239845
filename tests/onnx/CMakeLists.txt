add_executable(onnx_bridge bridge.cc)
target_link_libraries(onnx_bridge PRIVATE conformance_support absl::strings nlohmann_json::nlohmann_json)
target_compile_options(onnx_bridge PRIVATE -O0)

function(add_onnx_test name targets)
  add_test(NAME onnx.${name} COMMAND ${AXLE_ORACLE_PYTHON} -B node_tests.py $<TARGET_FILE:onnx_bridge> ${targets} ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endfunction()

add_onnx_test(quick "reference;cpu/11")
# Compiling every case takes minutes, so it runs on request: tools/test.sh -C onnx -R onnx -V
foreach(target IN ITEMS cpu emulated)
  add_onnx_test(${target} ${target} CONFIGURATIONS onnx)
endforeach()
