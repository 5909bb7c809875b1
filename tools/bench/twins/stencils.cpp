// Twins that read each element's neighbours.
#include "twin.h"

using namespace kiln;

TWIN(five_point, (Ptr x, Ptr y, Index height, Index width, int BLOCK), {
  auto o = program_id(0) * BLOCK + arange(0, BLOCK);
  auto mask = o < height * width;
  auto row = o / width;
  auto column = o % width;
  auto centre = load(x + o, mask);
  auto north = load(x + o - width, mask & (row > 0), 0.0);
  auto south = load(x + o + width, mask & (row < height - 1), 0.0);
  auto west = load(x + o - 1, mask & (column > 0), 0.0);
  auto east = load(x + o + 1, mask & (column < width - 1), 0.0);
  store(y + o, 0.2 * (centre + north + south + west + east), mask);
})

TWIN(causal_conv, (Ptr x, Ptr weight, Ptr y, Index channels, int TAPS, int BLOCK), {
  auto token = program_id(0);
  auto c = program_id(1) * BLOCK + arange(0, BLOCK);
  auto mask = c < channels;
  auto total = zeros({BLOCK}, f32);
  for (int tap = 0; tap < TAPS; tap += 1) {
    auto v = cast(load(x + (token - tap) * channels + c, mask & (token >= tap), 0.0), f32);
    total = total + v * cast(load(weight + tap * channels + c, mask), f32);
  }
  store(y + token * channels + c, total, mask);
})
