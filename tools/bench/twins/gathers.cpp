// Twins that read or write the rows that a tensor of indices names.
#include "twin.h"

using namespace kiln;

TWIN(embedding_lookup, (Ptr table, Ptr ids, Ptr y, Index width, Scalar scale, int BLOCK), {
  auto token = program_id(0);
  auto c = arange(0, BLOCK);
  auto mask = c < width;
  auto row = load(ids + token);
  auto v = cast(load(table + row * width + c, mask), f32);
  store(y + token * width + c, v * scale, mask);
})

TWIN(scatter_add, (Ptr x, Ptr ids, Ptr sums, Index width, int BLOCK), {
  auto token = program_id(0);
  auto c = arange(0, BLOCK);
  auto mask = c < width;
  auto row = load(ids + token);
  auto v = cast(load(x + token * width + c, mask), f32);
  atomic_add(sums + row * width + c, v, mask, MemoryOrder::relaxed);
})
