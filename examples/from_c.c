/* Calls an operator and launches a block kernel from C, on the program's own memory.
 *
 *     kiln build examples/first_kernel.cpp -o kernels.so
 *     example_from_c kernels.so [BUNDLE]
 *
 * With a bundle it compiles nothing. On a GPU, the memory would come from cudaMalloc, and the place
 * would be {"cuda", stream}. */
#include <kiln/c_api.h>
#include <stdio.h>
#include <stdlib.h>

static void require(kiln_status status) {
  if (status == KILN_OK) return;
  fprintf(stderr, "status %d: %s\n", (int)status, kiln_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  const kiln_place place = {"cpu", NULL};
  const int64_t shape[] = {2, 2}, grid[] = {1, 1, 1};
  float values[] = {0, 0, -100, 100}, shares[4], signs[4];
  const kiln_tensor x = {values, "f32", 2, shape, NULL}, y = {shares, "f32", 2, shape, NULL},
                    z = {signs, "f32", 2, shape, NULL};
  if (argc < 2) {
    fputs("usage: example_from_c LIBRARY [BUNDLE]\n", stderr);
    return 2;
  }
  require(kiln_load_library(argv[1]));
  if (argc > 2) {
    require(kiln_load_bundle(argv[2], place.device));
    require(kiln_freeze());
  }

  const kiln_operator* softmax = NULL;
  const kiln_argument input = {.kind = KILN_TENSOR, .tensor = &x};
  require(kiln_find_operator("softmax", &softmax));
  require(kiln_call(softmax, &input, 1, &y, 1, &place));

  const kiln_kernel* softsign = NULL;
  const kiln_argument arguments[] = {{.kind = KILN_TENSOR, .tensor = &y},
                                     {.kind = KILN_TENSOR, .tensor = &z},
                                     {.kind = KILN_INTEGER, .integer = 4},
                                     {.kind = KILN_INTEGER, .integer = 1024}};
  require(kiln_find_kernel("softsign", &softsign));
  require(kiln_launch(softsign, grid, 0, arguments, 4, &place));

  require(kiln_synchronize(&place));
  printf("%.3f %.3f %.3f %.3f\n", signs[0], signs[1], signs[2], signs[3]);
  return 0;
}
