# tools/test.sh makes this environment, which has PyTorch and `transformers`.
find_program(AXLE_ORACLE_PYTHON python NO_DEFAULT_PATH
             PATHS $ENV{XDG_CACHE_HOME}/axle/oracles/bin $ENV{HOME}/.cache/axle/oracles/bin)

# add_model_test(FILE.CLASS [options of add_test...]) runs that class of FILE_test.py.
function(add_model_test suite)
  string(REPLACE "." "_test.py;${PROJECT_BINARY_DIR};" arguments ${suite})
  add_test(NAME models.${suite} COMMAND ${AXLE_ORACLE_PYTHON} -B ${arguments} ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(models.${suite} PROPERTIES
                       ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools:${PROJECT_SOURCE_DIR}/tools)
endfunction()

foreach(suite IN ITEMS random.Cpu random.Emulated random.Siblings)
  add_model_test(${suite})
endforeach()
# These download real checkpoints, so they run only on request: tools/test.sh -C hub -R hub
foreach(suite IN ITEMS hub.Models)
  add_model_test(${suite} CONFIGURATIONS hub)
endforeach()
