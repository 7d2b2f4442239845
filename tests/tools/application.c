/* Calls two models through their C interfaces, and prints what they give. */
#include <stdio.h>
#include <stdlib.h>

#include "small.h"
#include "union.h"

static void require(AxleStatus* status) {
  if (status == NULL) return;
  printf("%s\n", axle_status_message(status));
  exit(1);
}

static AxleSession* open_session(AxleStatus* (*load)(const AxleModelOptions*, AxleModel**), AxleNamedTensor weight) {
  const AxleModelOptions options = {.weights = &weight, .weight_count = 1};
  AxleModel* model = NULL;
  AxleSession* session = NULL;
  require(load(&options, &model));
  require(axle_session_create(model, NULL, &session));
  printf("variant %s\n", axle_model_variant(model));
  axle_model_destroy(model);
  return session;
}

int main(void) {
  float scale[] = {1, 10, 100};
  const int64_t columns = 3;
  const float x[] = {1, 2, 3, 4, 5, 6};
  float y[6];
  float total = 0;

  AxleSession* session = open_session(small_load, (AxleNamedTensor){"scale", {scale, AXLE_F32, 1, &columns}});
  require(small_forward(session, 2, x, y, &total));
  printf("y %g %g total %g\n", y[0], y[5], total);
  AxleStatus* refusal = small_forward(session, 2001, x, y, &total);
  printf("%s\n", axle_status_message(refusal));
  axle_status_free(refusal);
  axle_session_destroy(session);

  const char* name = union_program.weights[0].name;
  session = open_session(union_load, (AxleNamedTensor){name, {&scale[1], AXLE_F32, 0, NULL}});
  require(union_load_(session, 2, x, &x[2], &total));
  printf("load %g\n", total);
  require(union_step_host_(session, 2, x, &x[2], &total));
  printf("step %g\n", total);
  axle_session_destroy(session);
  return 0;
}
