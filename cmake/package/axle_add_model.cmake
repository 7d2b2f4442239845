# axle_add_model(NAME SOURCES files... [TARGET cpu|cuda|cuda-emulated] [MODEL name] [PRECISION f32|bf16|f16|int8]
#                [CONFIG config.json] [WEIGHTS file_or_folder] [SET key=value...] [CPU variants...] [SHARD axis]
#                [GPU sm_80|sm_90a])
#
# Makes the static library NAME from a model. What links it can include NAME.h, and gets the runtime too,
# and with SHARD also axle::mpi.
function(axle_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TARGET;MODEL;PRECISION;CONFIG;WEIGHTS;SHARD;GPU" "SOURCES;SET;CPU")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "axle_add_model(${name}): unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "axle_add_model(${name}): no value follows ${arg_KEYWORDS_MISSING_VALUES}")
  elseif(NOT DEFINED arg_SOURCES)
    message(FATAL_ERROR "axle_add_model(${name}): SOURCES is missing")
  elseif(NOT TARGET axle::axle)
    message(FATAL_ERROR "axle_add_model(${name}) needs the axle command, and only Axle's runtime is installed")
  elseif(DEFINED arg_SHARD AND NOT TARGET axle::mpi)
    message(FATAL_ERROR "axle_add_model(${name}): SHARD needs MPI; install Open MPI, and build Axle with it")
  endif()

  set(inputs "")
  foreach(keyword IN ITEMS SOURCES CONFIG WEIGHTS)
    set(paths "")
    foreach(path IN LISTS arg_${keyword})
      cmake_path(ABSOLUTE_PATH path NORMALIZE)
      list(APPEND paths "${path}")
      # A folder's own time changes with any file that comes or goes, and not with an edit.
      if(IS_DIRECTORY "${path}")
        string(REGEX REPLACE "[][*?]" "[\\0]" folder "${path}")
        file(GLOB path CONFIGURE_DEPENDS "${folder}/*.safetensors" "${folder}/*.safetensors.index.json")
      endif()
      list(APPEND inputs ${path})
    endforeach()
    set(arg_${keyword} "${paths}")
  endforeach()

  set(flags "")
  foreach(keyword IN ITEMS TARGET MODEL PRECISION CONFIG WEIGHTS SET CPU SHARD GPU)
    string(TOLOWER ${keyword} flag)
    foreach(value IN LISTS arg_${keyword})
      list(APPEND flags "--${flag}=${value}")
    endforeach()
  endforeach()

  set(out "${CMAKE_CURRENT_BINARY_DIR}/axle_models/${name}")
  add_custom_command(
    OUTPUT "${out}/${name}.o"
    # As an output, Make would touch the header, and compile the application again after each edit of the model.
    BYPRODUCTS "${out}/${name}.h"
    COMMAND axle::axle compile ${arg_SOURCES} ${flags} --name=${name} --out=${out} --depfile=${out}/${name}.d --no-runtime
    # The command leaves an unchanged file alone, and Make would then take it for stale at every build.
    COMMAND "${CMAKE_COMMAND}" -E touch_nocreate "${out}/${name}.o"
    DEPENDS axle::axle ${inputs}
    DEPFILE "${out}/${name}.d"
    COMMENT "Compiling the model ${name}"
    VERBATIM)
  add_library(${name} STATIC "${out}/${name}.o")
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(${name} INTERFACE "${out}")
  target_link_libraries(${name} PUBLIC axle::runtime)
  if(DEFINED arg_SHARD)
    target_link_libraries(${name} PUBLIC axle::mpi)
  endif()
  target_compile_features(${name} INTERFACE cxx_std_20)
endfunction()
