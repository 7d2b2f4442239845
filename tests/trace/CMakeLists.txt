set(both_compilers errors_test.cc spellings.cc)
axle_add_test(trace_test SOURCES ${both_compilers} graph_test.cc layers_test.cc options_test.cc spellings_test.cc
              LIBRARIES axle_trace)

# Users' programs may come from g++ or from clang, whichever built the library.
find_program(AXLE_GNU_COMPILER NAMES g++ REQUIRED)
find_program(AXLE_Clang_COMPILER NAMES clang++-22 clang++ REQUIRED)
set(includes $<TARGET_PROPERTY:trace_test,INCLUDE_DIRECTORIES>)
set(flags -std=c++20 "-I$<JOIN:${includes},$<SEMICOLON>-I>")

foreach(id GNU Clang)
  add_test(NAME CompileErrors.${id}
    COMMAND ${CMAKE_COMMAND} -DCOMPILER=${AXLE_${id}_COMPILER} -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/mistakes.cc.in
            "-DFLAGS=${flags};$<$<STREQUAL:${id},Clang>:-ferror-limit=0>"
            -P ${CMAKE_CURRENT_SOURCE_DIR}/check_mistakes.cmake)
  if(id STREQUAL CMAKE_CXX_COMPILER_ID)
    continue()
  endif()

  set(objects "")
  foreach(source IN LISTS both_compilers)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${source}.${id}.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${AXLE_${id}_COMPILER} "${flags}" -Wall -Wextra -Wpedantic -Wno-cpp -Werror -fPIC
              -DAXLE_SECOND_COMPILER -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
      DEPENDS ${source} DEPFILE ${object}.d COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  axle_add_test(trace_${id}_test SOURCES ${objects} spellings_test.cc LIBRARIES axle_trace)
endforeach()
