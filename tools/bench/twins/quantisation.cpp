// Twins that convert to and from narrow formats.
#include "twin.h"

using namespace kiln;

TWIN(fp8_rows, (Ptr x, Ptr y, Ptr scales, Index width, int BLOCK), {
  auto row = program_id(0);
  auto c = arange(0, BLOCK);
  auto mask = c < width;
  auto v = cast(load(x + row * width + c, mask, 0.0), f32);
  auto scale = maximum(max(abs(v), 0), 1e-12) / 448.0;
  store(scales + row, scale);
  store(y + row * width + c, cast(v / scale, f8e4m3), mask);
})

TWIN(int8_groups, (Ptr x, Ptr y, Ptr scales, Index groups, int GROUPS, int GROUP_SIZE), {
  auto g = program_id(0) * GROUPS + arange(0, GROUPS);
  auto o = expand_dims(g, 1) * GROUP_SIZE + expand_dims(arange(0, GROUP_SIZE), 0);
  auto mask = expand_dims(g, 1) < groups;
  auto v = cast(load(x + o, mask, 0.0), f32);
  auto scale = maximum(max(abs(v), 1), 1e-12) / 127.0;
  store(scales + g, scale, g < groups);
  store(y + o, cast(round(v / expand_dims(scale, 1)), i8), mask);
})

TWIN(int4_unpack, (Ptr packed, Ptr scales, Ptr y, Index n, Index group_size, int BLOCK), {
  auto o = program_id(0) * BLOCK + arange(0, BLOCK);
  auto mask = o < n;
  auto word = load(packed + o / 8, mask);
  auto nibble = (word >> (o % 8 * 4)) & 15;
  auto scale = cast(load(scales + o / group_size, mask), f32);
  store(y + o, cast(nibble - 8, f32) * scale, mask);
})
