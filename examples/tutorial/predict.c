/* Classifies three points with the trained weights. */
#include <stdio.h>

#include "spiral.h"

int main(void) {
  const float points[] = {-0.21F, 0.45F, -0.29F, -0.41F, 0.50F, -0.05F};
  int32_t arms[3];
  AxleModel* model = NULL;
  AxleSession* session = NULL;

  AxleStatus* failure = spiral_load(&(AxleModelOptions){.path = "spiral.safetensors"}, &model);
  if (!failure) failure = axle_session_create(model, NULL, &session);
  if (!failure) failure = spiral_predict(session, /* point */ 3, points, arms);
  const int failed = failure != NULL;
  if (failed) {
    fprintf(stderr, "%s\n", axle_status_message(failure));
  } else {
    printf("%d %d %d\n", arms[0], arms[1], arms[2]);
  }

  axle_status_free(failure);
  axle_session_destroy(session);
  axle_model_destroy(model);
  return failed;
}
