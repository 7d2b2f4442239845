# The applications, each with its model compiled for one checkpoint. This is a project of its own, as yours would be:
#   cmake -S examples/apps -B FOLDER -DCMAKE_PREFIX_PATH=$PWD/build -Dchat_checkpoint=MODEL_FOLDER
cmake_minimum_required(VERSION 4.4)
project(axle_apps LANGUAGES CXX)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(AXLE_APPS_TARGET cpu CACHE STRING "Where the models run")
set(AXLE_APPS_PRECISION f32 CACHE STRING "f32, bf16, f16 or int8")
set(AXLE_APPS_SET "" CACHE STRING "key=value settings of the models")

if(PROJECT_IS_TOP_LEVEL)
  find_package(axle REQUIRED)
endif()
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(text_libraries REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc sentencepiece)

add_library(app_support STATIC
  beam_search.cc sampler.cc settings.cc
  ../text/byte_pairs.cc ../text/files.cc ../text/pattern.cc ../text/sentence_pieces.cc ../text/tokenizer.cc
  ../text/word_pieces.cc)
target_include_directories(app_support PUBLIC ..)
target_compile_features(app_support PUBLIC cxx_std_23)
target_link_libraries(app_support PUBLIC CLI11::CLI11 nlohmann_json::nlohmann_json PRIVATE PkgConfig::text_libraries)

# Makes the library `name` from a source in ../models, for a checkpoint's folder. Further arguments are settings,
# but for SHARD and its axis.
function(add_model name source checkpoint)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" SHARD "")
  set(options "")
  if(arg_SHARD)
    list(APPEND options SHARD ${arg_SHARD})
  endif()
  # Their names tell which outer scope the checkpoint has.
  file(GLOB weights "${checkpoint}/*.safetensors")
  if(weights)
    list(APPEND options WEIGHTS "${checkpoint}")
  endif()
  if(AXLE_APPS_TARGET STREQUAL "cpu")
    list(APPEND options CPU native)
  endif()
  if(AXLE_APPS_SET OR arg_UNPARSED_ARGUMENTS)
    list(APPEND options SET ${arg_UNPARSED_ARGUMENTS} ${AXLE_APPS_SET})
  endif()
  axle_add_model(${name} SOURCES ../models/${source}.cc CONFIG "${checkpoint}/config.json" TARGET ${AXLE_APPS_TARGET}
                 PRECISION ${AXLE_APPS_PRECISION} ${options})
endfunction()

# Makes the program `name` if ${name}_checkpoint is set.
function(add_app name model)
  if("${${name}_checkpoint}" STREQUAL "")
    return()
  endif()
  add_model(${model} ${model} "${${name}_checkpoint}" ${ARGN})
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE ${model} app_support)
endfunction()

# sentence-transformers keeps its way of pooling in a file of its own.
set(first_token OFF)
if(EXISTS "${rank_checkpoint}/1_Pooling/config.json")
  file(READ "${rank_checkpoint}/1_Pooling/config.json" pooling)
  string(JSON first_token ERROR_VARIABLE absent GET "${pooling}" pooling_mode_cls_token)
endif()

add_app(complete gpt2)
add_app(chat llama)
add_app(rank bert pool_first_token=$<BOOL:${first_token}>)
add_app(translate t5)
add_app(train gpt2_training)
if(TARGET train)
  # A model of its own, so that its cache is no part of the checkpoints.
  add_model(gpt2_writing gpt2 "${train_checkpoint}")
  add_library(train_support OBJECT corpus.cc loss_curve.cc run_folder.cc)
  target_link_libraries(train_support PUBLIC app_support axle::runtime)
  target_sources(train PRIVATE ranks.cc)
  target_link_libraries(train PRIVATE gpt2_writing train_support)
endif()
# The same for mpirun.
if(TARGET train AND TARGET axle::mpi)
  add_model(gpt2_sharded gpt2_training "${train_checkpoint}" SHARD batch)
  add_executable(train_sharded train.cc ranks.cc)
  target_compile_definitions(train_sharded PRIVATE SHARDED)
  target_link_libraries(train_sharded PRIVATE gpt2_sharded gpt2_writing train_support)
endif()
