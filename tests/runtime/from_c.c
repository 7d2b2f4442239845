/* Calls the lookup program as an application written in C does. */
#include <stddef.h>

#include <axle/runtime.h>

AxleStatus* look_up_from_c(const AxleProgram* program, int dtype_of_ids, float row[3]) {
  float table[9] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
  const int64_t table_extents[2] = {3, 3};
  const AxleNamedTensor weight = {"table", {table, AXLE_F32, 2, table_extents}};
  const AxleModelOptions options = {.weights = &weight, .weight_count = 1};
  int32_t id = 2;
  float scale = 10;
  const int64_t extents[3] = {1, 1, 3};
  const AxleTensor arguments[3] = {
      {&id, dtype_of_ids, 2, extents}, {&scale, AXLE_F32, 1, extents}, {row, AXLE_F32, 3, extents}};

  AxleModel* model = NULL;
  AxleSession* session = NULL;
  AxleStatus* status = axle_model_load(program, &options, &model);
  if (!status) status = axle_session_create(model, NULL, &session);
  if (!status) status = axle_call_host(session, axle_find_function(program, "forward"), arguments, 3);
  axle_session_destroy(session);
  axle_model_destroy(model);
  return status;
}
