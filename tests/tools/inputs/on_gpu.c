/* Calls relu on a GPU whose driver is a stand-in, which runs nothing. */
#include <kiln/c_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  static float memory[128];
  const int64_t shape[] = {64};
  const kiln_tensor x = {memory, "f32", 1, shape, NULL}, y = {memory + 64, "f32", 1, shape, NULL};
  const kiln_argument input = {.kind = KILN_TENSOR, .tensor = &x};
  const kiln_place place = {"cuda", NULL};
  const kiln_operator* relu = NULL;
  kiln_status status = argc > 1 ? kiln_load_bundle(argv[1], place.device) : KILN_OK;
  if (status == KILN_OK) status = kiln_find_operator("relu", &relu);
  if (status == KILN_OK) status = kiln_call(relu, &input, 1, &y, 1, &place);
  printf("status %d: %s\n", (int)status, kiln_last_error());
  return 0;
}
