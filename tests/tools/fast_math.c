/* Calls a model on values that -ffast-math mistreats, and prints the bits of its results. */
#include <stdio.h>
#include <string.h>

#include "small.h"

static unsigned bits_of(float value) {
  unsigned bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

int main(void) {
  float scale[] = {2, 2, 0};
  const int64_t columns = 3;
  const AxleNamedTensor weight = {"scale", {scale, AXLE_F32, 1, &columns}};
  const AxleModelOptions options = {.weights = &weight, .weight_count = 1};
  /* A subnormal and both infinities. */
  const unsigned bits[] = {4, 0xff800000, 0x7f800000};
  float x[3];
  float y[3];
  float total = 0;
  memcpy(x, bits, sizeof x);

  AxleModel* model = NULL;
  AxleSession* session = NULL;
  if (small_load(&options, &model) != NULL || axle_session_create(model, NULL, &session) != NULL) return 1;
  if (small_forward(session, 1, x, y, &total) != NULL) return 1;
  const volatile float subnormal = x[0];
  printf("y %x %x nan %d own %x\n", bits_of(y[0]), bits_of(y[1]), (bits_of(y[2]) & 0x7fffffff) > 0x7f800000,
         bits_of(subnormal * 2));
  axle_session_destroy(session);
  axle_model_destroy(model);
  return 0;
}
