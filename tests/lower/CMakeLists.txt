axle_add_test(lower_test SOURCES dialect_test.cc fusion_test.cc in_place_test.cc structure_test.cc
              LIBRARIES axle_lower axle_mlir axle_trace)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(AXLE_LIT lit HINTS ${AXLE_LLVM_TOOLS} REQUIRED)
add_test(NAME lower.filecheck
         COMMAND Python3::Interpreter -B ${AXLE_LIT} --verbose --workers=1 ${CMAKE_CURRENT_SOURCE_DIR}/ir
                 --param axle=$<TARGET_FILE:axle> --param llvm=${AXLE_LLVM_TOOLS} --param output=${CMAKE_CURRENT_BINARY_DIR}/ir)
