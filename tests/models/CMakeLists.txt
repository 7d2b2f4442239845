# The applications, compiled for the small configs. The tests make up their weights and tokenizers.
set(complete_checkpoint ${CMAKE_CURRENT_SOURCE_DIR}/tiny/gpt2)
set(chat_checkpoint ${CMAKE_CURRENT_SOURCE_DIR}/tiny/llama)
set(rank_checkpoint ${CMAKE_CURRENT_SOURCE_DIR}/tiny/bert)
set(translate_checkpoint ${CMAKE_CURRENT_SOURCE_DIR}/tiny/t5)
set(train_checkpoint ${CMAKE_CURRENT_SOURCE_DIR}/tiny/gpt2)
block()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  # Most of their time to compile would go into optimising the parsers of flags and JSON.
  add_compile_options(-O0)
  add_subdirectory(${PROJECT_SOURCE_DIR}/examples/apps apps)
  add_executable(tokenize tokenize.cc)
  target_link_libraries(tokenize PRIVATE app_support)
endblock()

# The benchmark compiles this itself. The target gives editors and lint its flags and header.
add_library(hub_caller OBJECT ${PROJECT_SOURCE_DIR}/tools/bench/hub_caller.cc)
target_compile_definitions(hub_caller PRIVATE MODEL=bert MODEL_HEADER="bert.h")
target_link_libraries(hub_caller PRIVATE bert)

add_custom_command(OUTPUT gradients.mlir COMMAND axle dump ${CMAKE_CURRENT_SOURCE_DIR}/gradients.cc > gradients.mlir
                   DEPENDS axle gradients.cc VERBATIM)
add_custom_target(traced_gradients ALL DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/gradients.mlir)

# add_model_test(FILE.CLASS [options of add_test...]) runs that class of FILE_test.py.
function(add_model_test suite)
  string(REPLACE "." "_test.py;${PROJECT_BINARY_DIR};" arguments ${suite})
  add_test(NAME models.${suite} COMMAND ${AXLE_ORACLE_PYTHON} -B ${arguments} ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(models.${suite} PROPERTIES
                       ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools:${PROJECT_SOURCE_DIR}/tools)
endfunction()

foreach(suite IN ITEMS apps.Applications apps.Tokenizers random.Cpu random.Emulated random.Siblings
                       training.Cpu training.Emulated training.SmallGpt training.Train)
  add_model_test(${suite})
endforeach()
# These download real checkpoints, so they run only on request: tools/test.sh -C hub -R 'hub|quality'
foreach(suite IN ITEMS hub.Applications hub.Models quality.Quality)
  add_model_test(${suite} CONFIGURATIONS hub)
endforeach()
