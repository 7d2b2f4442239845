# libFuzzer cannot run beside ThreadSanitizer's runtime.
if(AXLE_SANITIZE STREQUAL thread)
  return()
endif()

# clang compiles the readers again, with coverage and sanitizers, and they take the place of those in the runtime.
find_program(AXLE_Clang_COMPILER NAMES clang++-22 clang++ REQUIRED)
set(flags -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
get_target_property(readers axle_runtime SOURCES)
list(FILTER readers INCLUDE REGEX "^(files/|shape)")
set(objects "")
foreach(reader IN LISTS readers)
  cmake_path(GET reader STEM name)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${AXLE_Clang_COMPILER} -std=c++${CMAKE_CXX_STANDARD} ${flags}
            "-I$<JOIN:$<TARGET_PROPERTY:axle_runtime,INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>"
            -MD -MF ${object}.d -c ${PROJECT_SOURCE_DIR}/runtime/${reader} -o ${object}
    DEPENDS ${PROJECT_SOURCE_DIR}/runtime/${reader} DEPFILE ${object}.d COMMAND_EXPAND_LISTS VERBATIM)
  list(APPEND objects ${object})
endforeach()

add_library(fuzz_target OBJECT fuzz_files.cc)
target_include_directories(fuzz_target PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzz_target PRIVATE runtime_test_programs)

set(fuzzer ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fuzz_files)
list(APPEND objects $<TARGET_OBJECTS:fuzz_target> $<TARGET_FILE:runtime_test_programs> $<TARGET_FILE:axle_runtime>)
add_custom_command(OUTPUT ${fuzzer} COMMAND ${AXLE_Clang_COMPILER} ${flags} ${objects} -o ${fuzzer}
                   DEPENDS ${objects} fuzz_target COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(fuzzer ALL DEPENDS ${fuzzer})

foreach(reader IN ITEMS safetensors index npy)
  set(command ${fuzzer} -seed_inputs=${CMAKE_CURRENT_SOURCE_DIR}/${reader}.seed -max_len=4096 -timeout=60
              -dict=${CMAKE_CURRENT_SOURCE_DIR}/words.dict -malloc_limit_mb=64)
  # Compared values include addresses, so a run that learns from them is not the same each time.
  add_test(NAME fuzz.${reader} COMMAND ${command} -seed=1 -runs=1000 -use_cmp=0)
  add_test(NAME long.fuzz_${reader} COMMAND ${command} -max_total_time=300 CONFIGURATIONS long)
  set_tests_properties(fuzz.${reader} long.fuzz_${reader} PROPERTIES ENVIRONMENT AXLE_READER=${reader})
endforeach()
